// Kernels with known answers. To regenerate the PTX of every file here:
//   for name in correct faulty wmma; do nvcc -arch=sm_80 -ptx $name.cu; done
#include <cuda_fp16.h>
#define KERNEL extern "C" __global__ void
#define ID (blockIdx.x * blockDim.x + threadIdx.x)
const unsigned ALL = 0xffffffffu;

KERNEL saxpy(float a, const float* __restrict__ x, float* y, int n) {
  for (int i = ID; i < n; i += gridDim.x * blockDim.x) y[i] = a * x[i] + y[i];
}

KERNEL coordinates(int* out) {
  int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  int* mine = out + 6 * (block * blockDim.x * blockDim.y * blockDim.z + thread);
  mine[0] = blockIdx.z, mine[1] = blockIdx.y, mine[2] = blockIdx.x;
  mine[3] = threadIdx.z, mine[4] = threadIdx.y, mine[5] = threadIdx.x;
}

template <bool Max> __device__ float over_block(float value, float* partial) {
  for (int step = 16; step; step /= 2) {
    float other = __shfl_xor_sync(ALL, value, step);
    value = Max ? fmaxf(value, other) : value + other;
  }
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
  __syncthreads();
  value = partial[0];
#pragma unroll 1
  for (int warp = 1; warp < blockDim.x / 32; warp++) value = Max ? fmaxf(value, partial[warp]) : value + partial[warp];
  __syncthreads();
  return value;
}

KERNEL softmax(const float* x, float* y, int n) {
  __shared__ float partial[32];
  x += blockIdx.x * n, y += blockIdx.x * n;
  float top = -INFINITY, total = 0;
#pragma unroll 1
  for (int i = threadIdx.x; i < n; i += blockDim.x) top = fmaxf(top, x[i]);
  top = over_block<true>(top, partial);
#pragma unroll 1
  for (int i = threadIdx.x; i < n; i += blockDim.x) total += y[i] = expf(x[i] - top);
  total = over_block<false>(total, partial);
#pragma unroll 1
  for (int i = threadIdx.x; i < n; i += blockDim.x) y[i] /= total;
}

KERNEL tree_sum(const int* x, int* total) {
  extern __shared__ int cells[];
  int t = threadIdx.x;
  cells[t] = x[ID];
  for (int half = blockDim.x / 2; half; half /= 2) {
    if (half >= 32) __syncthreads(); else __syncwarp();
    if (t < half) cells[t] += cells[t + half];
  }
  if (t == 0) atomicAdd(total, cells[0]);
}

KERNEL transpose(const float* x, float* y, int n, int pitch) {
  __shared__ float tile[32 * 33];
  int tx = threadIdx.x, ty = threadIdx.y, left = blockIdx.x * 32, top = blockIdx.y * 32;
  tile[ty * pitch + tx] = x[(top + ty) * n + left + tx];
  __syncthreads();
  y[(left + ty) * n + top + tx] = tile[tx * pitch + ty];
}

template <class T> __device__ void pick(const T* x, T* y, const int* from) {
  __shared__ T cells[1024];
  for (int i = threadIdx.x; i < 1024; i += 32) cells[i] = x[i];
  __syncwarp();
  y[threadIdx.x] = cells[from[threadIdx.x]];
}
KERNEL pick1(const char* x, char* y, const int* from) { pick(x, y, from); }
KERNEL pick4(const float* x, float* y, const int* from) { pick(x, y, from); }
KERNEL pick8(const double* x, double* y, const int* from) { pick(x, y, from); }
KERNEL pick16(const double2* x, double2* y, const int* from) { pick(x, y, from); }

KERNEL gather(const float* x, float* y, const int* from) { __stcs(y + ID, __ldg(x + from[ID])); }

KERNEL warps(const int* x, int* out) {
  int v = x[threadIdx.x], lane = threadIdx.x % 32;
  int* mine = out + 12 * threadIdx.x;
  mine[0] = __shfl_up_sync(ALL, v, 3, 8);
  mine[1] = __shfl_down_sync(ALL, v, 3, 16);
  mine[2] = __shfl_sync(ALL, v, 5, 4);
  mine[3] = __ballot_sync(ALL, v & 1);
  mine[4] = __all_sync(ALL, v > 2) + 2 * __any_sync(ALL, v > 97);
  mine[5] = __reduce_add_sync(0xffu << (lane & 24), v);
  mine[6] = __reduce_min_sync(ALL, v);
  mine[7] = __match_any_sync(ALL, v % 3);
  // The two halves meet from different instructions.
  if (lane < 16) mine[8] = __shfl_xor_sync(ALL, v + 1, 16); else out[12 * threadIdx.x + 8] = 3 * __shfl_xor_sync(ALL, v, 17);
  mine[9] = __syncthreads_count(v & 1);
  mine[10] = __syncthreads_and(v >= 0) + 2 * __syncthreads_or(v < 0);
  if (lane % 3 == 0) mine[11] = __activemask();
}

// Lanes 8 to 15 fetch from lanes that are not there, and nothing comes of it.
KERNEL half_warp_sum(const int* x, int* total) {
  int v = x[threadIdx.x];
  for (int step = 8; step; step /= 2) v += __shfl_down_sync(0xffff, v, step);
  if (threadIdx.x == 0) *total = v;
}

// Each pair of warps reverses its own 64 cells, and then each group of 8 lanes its own.
KERNEL groups(int* x) {
  __shared__ int cells[256];
  int t = threadIdx.x;
  cells[t] = x[ID];
  asm volatile("bar.sync %0, 64;" ::"r"(1 + t / 64) : "memory");
  int v = cells[t ^ 63];
  asm volatile("barrier.sync %0, 64;" ::"r"(1 + t / 64) : "memory");
  cells[t] = v;
  __syncwarp(0xffu << (t & 24));
  x[ID] = cells[t ^ 7];
}

KERNEL early_exit(int* x, int n) {
  __shared__ int cells[128];
  if (threadIdx.x >= n) return;
  cells[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = cells[n - 1 - threadIdx.x];
}

KERNEL atomics(const int* x, int* bins, int* tickets, int* cells, float* sum, double* product) {
  __shared__ int local[8];
  if (threadIdx.x < 8) local[threadIdx.x] = 0;
  __syncthreads();
  int v = x[ID];
  atomicAdd(local + v % 8, 1);
  __syncthreads();
  if (threadIdx.x < 8) atomicAdd(bins + threadIdx.x, local[threadIdx.x]);
  tickets[ID] = atomicAdd(cells, 1);
  atomicMax(cells + 1, v), atomicXor(cells + 2, v), atomicInc((unsigned*)cells + 3, 9);
  atomicAdd(sum, v);
  if (v % 16 == 0) {
    auto* bits = (unsigned long long*)product;
    unsigned long long seen = 0, expected;
    do {
      expected = seen;
      seen = atomicCAS(bits, expected, __double_as_longlong(2 * __longlong_as_double(expected)));
    } while (seen != expected);
  }
}

// The block that finishes last adds up what the others have published.
KERNEL last_block(int* parts, unsigned* done, int* total) {
  __shared__ bool last;
  if (threadIdx.x == 0) {
    parts[blockIdx.x] = blockIdx.x;
    __threadfence();
    last = atomicAdd(done, 1) == gridDim.x - 1;
    __threadfence();
  }
  __syncthreads();
  if (last) for (int i = threadIdx.x; i < gridDim.x; i += blockDim.x) atomicAdd(total, parts[i]);
}

KERNEL locked(int* lock, int* count) {
  while (atomicCAS(lock, 0, 1)) {}
  __threadfence();
  *count += 1;
  __threadfence();
  atomicExch(lock, 0);
}

__constant__ short primes[6] = {2, 3, 5, 7, 11, -13};
__device__ double weights[3] = {0.5, 0.25};
__device__ double* second_weight = weights + 1;
struct Pair { int count; double scale; };

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ __noinline__ Pair bump(int* anywhere, Pair pair) { return {*anywhere += pair.count, 2 * pair.scale}; }

KERNEL calls(int* x, double* out, Pair pair) {
  __shared__ int cells[64];
  int t = threadIdx.x, stack[5];
  for (int i = 0; i < 5; i++) stack[i] = i * t;
  cells[t] = -t;
  Pair got = bump(t % 3 == 0 ? x + t : t % 3 == 1 ? cells + t : stack + t % 5, pair);
  out[t] = got.count * got.scale + fibonacci(t % 7) + primes[t % 6] * weights[t % 3] + *second_weight;
}

KERNEL collatz(const long long* x, int* steps) {
  long long v = x[ID];
  int count = 0;
  for (; v != 1; count++) v = v % 2 ? 3 * v + 1 : v / 2;
  steps[ID] = count;
}

KERNEL wide(const unsigned __int128* a, const unsigned __int128* b, unsigned __int128* out) {
  out[3 * ID] = a[ID] + b[ID], out[3 * ID + 1] = a[ID] - b[ID], out[3 * ID + 2] = a[ID] * b[ID];
}

KERNEL library32(const float* x, float* out) {
  float v = x[ID], *o = out + 10 * ID;
  o[0] = sinf(v), o[1] = logf(v), o[2] = tanhf(v), o[3] = powf(v, 1.5f), o[4] = erff(v);
  o[5] = cbrtf(v), o[6] = atan2f(v, 2), o[7] = log1pf(v), o[8] = fmodf(v, 0.75f), o[9] = rsqrtf(v);
}

KERNEL library64(const double* x, double* out) {
  double v = x[ID], *o = out + 10 * ID;
  o[0] = sin(v), o[1] = log(v), o[2] = tanh(v), o[3] = pow(v, 1.5), o[4] = erf(v);
  o[5] = cbrt(v), o[6] = atan2(v, 2.0), o[7] = log1p(v), o[8] = fmod(v, 0.75), o[9] = rsqrt(v);
}

KERNEL halves(const __half2* a, const __half2* b, __half2* out) {
  __half2 x = a[ID], y = b[ID], *o = out + 5 * ID;
  o[0] = __hfma2(x, y, x), o[1] = __hmax2(x, y), o[2] = __hlt2(x, y), o[3] = __lowhigh2highlow(x);
  o[4] = __floats2half2_rn(__low2float(x) / 3, __high2float(y) / 3);
}

// One warp multiplies 16 x 16 by 16 x 8, both row-major, in three ways.
KERNEL tensor_cores(const __half* a, const __half* b, float* deep, float* shallow, __half2* narrow) {
  __shared__ __align__(16) __half left[16][24], right[16][8];
  int lane = threadIdx.x, row = lane / 4, column = lane % 4 * 2;
  for (int i = lane; i < 256; i += 32) left[i / 16][i % 16] = a[i];
  for (int i = lane; i < 128; i += 32) right[i / 8][i % 8] = b[i];
  __syncwarp();
  unsigned x[4], y[2], h[2] = {0, 0};
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
      : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
      : "r"((unsigned)__cvta_generic_to_shared(&left[lane % 16][lane / 16 * 8])) : "memory");
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0,%1}, [%2];"
      : "=r"(y[0]), "=r"(y[1]) : "r"((unsigned)__cvta_generic_to_shared(&right[lane % 16][0])) : "memory");
  float d[4] = {1, 1, 1, 1}, s[4] = {1, 1, 1, 1};
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
  asm("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0,%1}, {%2,%3,%4,%5}, {%6,%7}, {%0,%1};"
      : "+r"(h[0]), "+r"(h[1]) : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
  // These fragments are gathered by the manual's formulas, not by ldmatrix.
  for (int k = 0; k < 16; k += 8) {
    __half2 down = {b[(k + column) * 8 + row], b[(k + column + 1) * 8 + row]};
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(s[0]), "+f"(s[1]), "+f"(s[2]), "+f"(s[3])
        : "r"(*(unsigned*)&a[row * 16 + k + column]), "r"(*(unsigned*)&a[(row + 8) * 16 + k + column]), "r"(*(unsigned*)&down));
  }
  for (int i = 0; i < 4; i++) {
    int at = (row + i / 2 * 8) * 8 + column + i % 2;
    deep[at] = d[i], shallow[at] = s[i];
    if (i % 2 == 0) narrow[at / 2] = *(__half2*)&h[i / 2];
  }
}
