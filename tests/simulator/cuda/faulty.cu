// Each kernel has one planted fault. Each is given 128 ints and runs as blocks of 64 threads.
// correct.cu has the command that regenerates the PTX.
#define KERNEL extern "C" __global__ void
#define T threadIdx.x
const unsigned ALL = 0xffffffffu;

KERNEL past_the_end(int* x) { x[T + 65] = 1; }
KERNEL before_the_start(int* x) { x[T + 64] = x[(int)T - 1]; }
KERNEL null_pointer(int* x) { x[T] = **(int**)(x + 126); }
KERNEL misaligned(int* x) { ((int4*)(x + 2))[T / 64] = make_int4(1, 2, 3, 4); }

KERNEL into_the_next_array(int* x) {
  __shared__ int first[64], second[64];
  first[T] = second[T] = T;
  __syncthreads();
  x[T] = first[T + 1] + second[63 - T];
}

KERNEL past_the_stack(int* x) {
  int stack[8];
  for (int i = 0; i < 8; i++) stack[i] = x[64 + i];
  x[T] = stack[T % 9];
}

KERNEL uninitialised(int* x) {
  __shared__ int cells[64];
  if (T != 40) cells[T] = T;
  __syncthreads();
  x[T] = cells[63 - T];
}

KERNEL no_barrier(int* x) {
  __shared__ int cells[64];
  cells[T] = T;
  x[T] = cells[63 - T];
}

KERNEL no_second_barrier(int* x) {
  __shared__ int cells[64];
  for (int turn = 0; turn < 2; turn++) {
    cells[T] = x[T];
    __syncthreads();
    x[T] = cells[63 - T];
  }
}

KERNEL lock_step(int* x) {
  __shared__ int cells[64];
  cells[T] = T;
  x[T] = cells[T ^ 1];
}

KERNEL warp_barrier_for_block(int* x) {
  __shared__ int cells[64];
  cells[T] = T;
  __syncwarp();
  x[T] = cells[T ^ 32];
}

KERNEL narrow_warp_barrier(int* x) {
  __shared__ int cells[64];
  cells[T] = T;
  __syncwarp(0xffffu << (T & 16));
  x[T] = cells[T ^ 16];
}

KERNEL narrow_named_barrier(int* x) {
  __shared__ int cells[64];
  cells[T] = T;
  asm volatile("bar.sync %0, 32;" ::"r"(1 + T / 32) : "memory");
  x[T] = cells[T ^ 32];
}

KERNEL shuffle_for_barrier(int* x) {
  __shared__ int cells[64];
  cells[T] = T;
  x[T] = __shfl_xor_sync(ALL, T, 1) + cells[T ^ 1];
}

// The writer is the last of the readers, and its own warp has synchronised.
KERNEL write_after_many_reads(int* x) {
  x[T] = x[127];
  __syncwarp();
  if (T == 63) x[127] = 5;
}

KERNEL same_cell(int* x) { x[T / 2] = T; }
KERNEL byte_of_a_word(int* x) { x[T] = 1; ((volatile char*)x)[(4 * T + 5) % 256] = 2; }
KERNEL atomic_and_plain(int* x) { atomicAdd(x + 127, 1); x[T] = x[127]; }

KERNEL between_blocks(int* x) {
  if (T == 0) x[blockIdx.x] = 1;
  __syncthreads();
  if (T == 0 && blockIdx.x == gridDim.x - 1) x[127] = x[0];
}

KERNEL distant_blocks(int* x) {
  if (T == 0 && blockIdx.x == 0) x[1] = x[0];
  if (T == 0 && blockIdx.x == gridDim.x - 1) x[0] = 1;
}

KERNEL no_fence(int* x) {
  if (T) return;
  x[blockIdx.x] = 1;
  if (atomicAdd(x + 126, 1) == gridDim.x - 1) x[127] = x[0];
}

KERNEL skipped_barrier(int* x) {
  if (T < 32) __syncthreads();
  x[T] = 1;
}

KERNEL two_barriers(int* x) {
  if (T % 2) { x[T] = 1; __syncthreads(); x[T + 64] = 2; } else { asm volatile("bar.sync 0; // even"); }
}

KERNEL uneven_loop(int* x) {
  for (int i = 0; i <= T / 32; i++) { x[T] += i; __syncthreads(); }
  x[T + 64] = 1;
}

KERNEL count_too_high(int* x) { asm volatile("bar.sync 1, 96;"); }
KERNEL own_lane_left_out(int* x) { x[T] = __shfl_xor_sync(0xffff, T, 1); }
KERNEL source_left_out(int* x) { x[T] = __shfl_xor_sync(0xffffu << (T & 16), T, 16); }

KERNEL source_has_exited(int* x) {
  if (T >= 20) return;
  int v = x[T];
  for (int step = 16; step; step /= 2) v += __shfl_down_sync(ALL, v, step);
  if (T == 0) x[127] = v;
}

KERNEL mask_too_wide(int* x) {
  if (T % 32 < 16) x[T] = __shfl_xor_sync(ALL, T, 1);
  __syncthreads();
}

KERNEL trapped(int* x) { if (T == 9) __trap(); }
