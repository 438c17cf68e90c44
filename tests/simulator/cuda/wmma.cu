// Products through nvcuda::wmma, in each of its shapes for float16, bfloat16 and bytes.
#include <cuda_bf16.h>
#include <mma.h>
using namespace nvcuda::wmma;
#define KERNEL extern "C" __global__ void

// Each warp has matrices of its own, with lines `stride` apart: d = 2 * (a * b + c).
template <int M, int N, class T, class S, class A, class B>
__device__ void multiply(const T* a, const T* b, const S* c, S* d, int stride, layout_t from, layout_t to) {
  int own = threadIdx.x / 32 * 32 * stride;
  fragment<matrix_a, M, N, 16, T, A> left;
  fragment<matrix_b, M, N, 16, T, B> right;
  fragment<accumulator, M, N, 16, S> sum;
  load_matrix_sync(left, a + own, stride);
  load_matrix_sync(right, b + own, stride);
  load_matrix_sync(sum, c + own, stride, from);
  mma_sync(sum, left, right, sum);
  for (int k = 0; k < sum.num_elements; k++) sum.x[k] += sum.x[k];
  store_matrix_sync(d + own, sum, stride, to);
}

// A name gives the types, the rows and columns, and the layouts of a, b, c and d.
#define PRODUCT(name, T, S, M, N, A, B, C, D)                                                      \
  KERNEL name##_##M##_##N##_##A##_##B##_##C##_##D(const T* a, const T* b, const S* c, S* d, int stride) { \
    multiply<M, N, T, S, A##_major, B##_major>(a, b, c, d, stride, mem_##C##_major, mem_##D##_major);      \
  }
#define SHAPES(name, T, S)                         \
  PRODUCT(name, T, S, 16, 16, row, row, row, row) \
  PRODUCT(name, T, S, 32, 8, col, row, col, row)  \
  PRODUCT(name, T, S, 8, 32, row, col, row, col)
SHAPES(float16_float32, half, float)
SHAPES(float16_float16, half, half)
SHAPES(bfloat16_float32, __nv_bfloat16, float)
SHAPES(int8_int32, signed char, int)
PRODUCT(uint8_int32, unsigned char, int, 16, 16, col, col, col, col)

// c[32][32] = a[32][terms] * b[32][terms]', by four warps that share tiles. Thread 0 adds `skew` to an address.
KERNEL staged(const half* a, const half* b, float* c, int terms, bool meets, int skew) {
  __shared__ __align__(32) half tiles[2][32][24];
  int row = threadIdx.x / 64 * 16, column = threadIdx.x / 32 % 2 * 16;
  fragment<matrix_a, 16, 16, 16, half, row_major> left;
  fragment<matrix_b, 16, 16, 16, half, col_major> right;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0.0f);
#pragma unroll 1
  for (int k = 0; k < terms; k += 16) {
    int line = threadIdx.x / 4, part = threadIdx.x % 4 * 4;
    *(int2*)&tiles[0][line][part] = *(const int2*)&a[line * terms + k + part];
    *(int2*)&tiles[1][line][part] = *(const int2*)&b[line * terms + k + part];
    __syncthreads();
    load_matrix_sync(left, tiles[0][row] + (threadIdx.x ? 0 : skew), 24);
    load_matrix_sync(right, tiles[1][column], 24);
    mma_sync(sum, left, right, sum);
    if (meets) __syncthreads();
  }
  store_matrix_sync(c + 32 * row + column, sum, 32, mem_row_major);
}
