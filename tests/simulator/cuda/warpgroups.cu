// Products whose layouts in shared memory, descriptors and places of results all come from CUTLASS's CuTe.
// nvcc -ptx -std=c++17 -arch=sm_90a -DNDEBUG --expt-relaxed-constexpr -I cutlass/include warpgroups.cu
#include <cute/tensor.hpp>
using namespace cute;

// c[64, 128] = a[64, 64] b[128, 64]^T, by 128 threads.
template <class AtomA, GMMA::Major MajorA, class AtomB, GMMA::Major MajorB>
__device__ void multiply_tiles(const half_t* a, const half_t* b, float* c) {
  extern __shared__ __align__(1024) half_t tiles[];
  auto left = make_tensor(make_smem_ptr(tiles), tile_to_shape(AtomA{}, Shape<_64, _64>{}));
  auto right = make_tensor(make_smem_ptr(tiles + 64 * 64), tile_to_shape(AtomB{}, Shape<_128, _64>{}));
#pragma unroll 1
  for (unsigned k = threadIdx.x; k < 128 * 64; k += 128) {
    if (k < 64 * 64) left(k / 64, k % 64) = a[k];
    right(k / 64, k % 64) = b[k];
  }
  asm volatile("fence.proxy.async;");
  __syncthreads();
  auto mma = make_tiled_mma(SM90_64x128x16_F32F16F16_SS<MajorA, MajorB>{});
  auto own = mma.get_slice(threadIdx.x);
  auto results = own.partition_C(make_tensor(make_gmem_ptr(c), Layout<Shape<_64, _128>, Stride<_128, _1>>{}));
  auto sums = own.make_fragment_C(results);
  clear(sums);
  warpgroup_fence_operand(sums);
  warpgroup_arrive();
  gemm(mma, own.make_fragment_A(own.partition_A(left)), own.make_fragment_B(own.partition_B(right)), sums);
  warpgroup_commit_batch();
  warpgroup_wait<0>();
  warpgroup_fence_operand(sums);
  copy(sums, results);
}

#define KERNEL(name, A, SA, B, SB)                                                                       \
  extern "C" __global__ void name(const half_t* a, const half_t* b, float* c) {                          \
    multiply_tiles<GMMA::Layout_##A##_##SA##_Atom<half_t>, GMMA::Major::A,                               \
                   GMMA::Layout_##B##_##SB##_Atom<half_t>, GMMA::Major::B>(a, b, c);                     \
  }
KERNEL(swizzled_128, K, SW128, MN, SW128)
KERNEL(swizzled_64, MN, SW64, K, SW64)
KERNEL(swizzled_32, K, SW32, MN, SW32)
KERNEL(plain, MN, INTER, K, INTER)
