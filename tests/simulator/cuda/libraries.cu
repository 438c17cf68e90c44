// Kernels that reach asynchronous copies, collectives and tensor cores through CUDA's headers and PTX's manual.
// nvcc -ptx -arch=sm_90 -DNDEBUG libraries.cu
#include <cub/cub.cuh>
#include <cuda/pipeline>
#include <cuda_pipeline.h>
#define KERNEL extern "C" __global__ void
#define T threadIdx.x

// Each of 64 threads adds up its neighbour's part of every tile.
KERNEL staged_sum(const int4* x, int* sums, int tiles) {
  __shared__ int4 ring[3][64];
  auto pipe = cuda::make_pipeline();
  int sum = 0;
  for (int k = -2; k < tiles; k++) {
    if (k >= 0) { cuda::pipeline_consumer_wait_prior<1>(pipe); __syncthreads(); }
    pipe.producer_acquire();
    if (k + 2 < tiles)
      cuda::memcpy_async(&ring[(k + 2) % 3][T], &x[(k + 2) * 64 + T], cuda::aligned_size_t<16>(16), pipe);
    pipe.producer_commit();
    if (k >= 0) { int4 v = ring[k % 3][T ^ 33]; sum += v.x + v.y + v.z + v.w; pipe.consumer_release(); }
  }
  sums[T] = sum;
}

KERNEL zero_filled(const int* x, int* y, int n) {
  __shared__ int tile[64];
  if (T < n) __pipeline_memcpy_async(&tile[T], &x[T], 4); else __pipeline_memcpy_async(&tile[T], &x[T], 4, 4);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  y[T] = tile[T];
}

template <int Pending, bool Meets> __device__ void two_groups(int* x) {
  __shared__ int tile[2][64];
  for (int k = 0; k < 2; k++) { __pipeline_memcpy_async(&tile[k][T], &x[64 * k + T], 4); __pipeline_commit(); }
  __pipeline_wait_prior(Pending);
  if (Meets) __syncthreads();
  x[128 + T] = tile[1][63 - T];
}
KERNEL awaited(int* x) { two_groups<0, true>(x); }
KERNEL not_awaited(int* x) { two_groups<1, true>(x); }
KERNEL awaited_by_another(int* x) { two_groups<0, false>(x); }

KERNEL block_scan(int* x) {
  using Scan = cub::BlockScan<int, 128>;
  __shared__ Scan::TempStorage storage;
  int own[2] = {x[2 * T], x[2 * T + 1]};
  Scan(storage).InclusiveSum(own, own);
  x[2 * T] = own[0], x[2 * T + 1] = own[1];
}

// c[16][8] += a[16][32] * b[8][32]', with the fragments that the manual gives.
KERNEL byte_product(const int* a, const int* b, int* c) {
  int g = T / 4, t = T % 4;
  int *upper = c + 8 * g + 2 * t, *lower = upper + 64;
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+r"(upper[0]), "+r"(upper[1]), "+r"(lower[0]), "+r"(lower[1])
      : "r"(a[8 * g + t]), "r"(a[8 * g + 64 + t]), "r"(a[8 * g + t + 4]), "r"(a[8 * g + 68 + t]),
        "r"(b[8 * g + t]), "r"(b[8 * g + t + 4]));
}

// c[8][8] += a[8][4] * b[8][4]'
KERNEL double_product(const double* a, const double* b, double* c) {
  asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
      : "+d"(c[2 * T]), "+d"(c[2 * T + 1]) : "d"(a[T]), "d"(b[T]));
}

// c[16][8] += a[16][16] * b[8][16]'
KERNEL bfloat_product(const int* a, const int* b, float* c) {
  int g = T / 4, t = T % 4;
  float *upper = c + 8 * g + 2 * t, *lower = upper + 64;
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
      : "r"(a[8 * g + t]), "r"(a[8 * g + 64 + t]), "r"(a[8 * g + t + 4]), "r"(a[8 * g + 68 + t]),
        "r"(b[8 * g + t]), "r"(b[8 * g + t + 4]));
}

// c[16][8] += a[16][8] * b[8][8]', which needs sm_90.
KERNEL tall_double_product(const double* a, const double* b, double* c) {
  int g = T / 4, t = T % 4;
  double *upper = c + 8 * g + 2 * t, *lower = upper + 64;
  asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+d"(upper[0]), "+d"(upper[1]), "+d"(lower[0]), "+d"(lower[1])
      : "d"(a[8 * g + t]), "d"(a[8 * g + 64 + t]), "d"(a[8 * g + t + 4]), "d"(a[8 * g + 68 + t]),
        "d"(b[8 * g + t]), "d"(b[8 * g + t + 4]));
}

KERNEL block_sort(int* x) {
  using Sort = cub::BlockRadixSort<int, 128, 2>;
  __shared__ Sort::TempStorage storage;
  int own[2] = {x[2 * T], x[2 * T + 1]};
  Sort(storage).Sort(own);
  x[2 * T] = own[0], x[2 * T + 1] = own[1];
}

KERNEL block_histogram(int* x) {
  using Histogram = cub::BlockHistogram<int, 128, 2, 256, cub::BLOCK_HISTO_ATOMIC>;
  __shared__ Histogram::TempStorage storage;
  __shared__ unsigned bins[256];
  int own[2] = {x[2 * T] + 128, x[2 * T + 1] + 128};
  Histogram(storage).Histogram(own, bins);
  __syncthreads();
  x[2 * T] = bins[2 * T], x[2 * T + 1] = bins[2 * T + 1];
}

KERNEL warp_scans(int* x) {
  using Scan = cub::WarpScan<int>;
  __shared__ Scan::TempStorage storage[8];
  Scan(storage[T / 32]).InclusiveSum(x[T], x[T]);
}

KERNEL block_sum(int* x) {
  using Reduce = cub::BlockReduce<int, 256>;
  __shared__ Reduce::TempStorage storage;
  int sum = Reduce(storage).Sum(x[T]);
  if (T == 0) x[0] = sum;
}
