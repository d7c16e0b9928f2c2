// Kernels whose work changes from launch to launch, in the same way on every run.
// Usage: varying STEPS. A step launches each of the 24 once, and takes about 2 ms.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <utility>

constexpr int KERNELS = 24, BLOCKS = 1056, THREADS = 256, USUAL_ROUNDS = 5000;

template <int NUMBER> __global__ void varying(float* out, int rounds) {
  float x = threadIdx.x + NUMBER;
#pragma unroll 16
  for (int i = 0; i < rounds; i++) x = x * x + 0.25f;
  out[blockIdx.x * blockDim.x + threadIdx.x] = x;
}

// A launch's work as a multiple of the usual. `done` goes from 0 to 1 over the run.
static double load(int kernel, int step, double done) {
  static std::mt19937 random;
  const double noise = random() / double(random.max());
  const int twin = kernel / 4;
  switch (kernel % 4) {
    case 0: return 0.5 + noise;                                       // requests of any size
    case 1: return 0.5 + done * (twin + 1) / 4;                       // a growing context
    case 2: return step % (twin + 2) ? 0.8 : 1.6;                     // extra work every few steps
    default: return 1 + 0.4 * std::sin(done * 9 * (twin + 1) + twin); // a load that comes and goes
  }
}

template <int... N> void launch_all(float* out, int step, double done, std::integer_sequence<int, N...>) {
  ((varying<N><<<BLOCKS, THREADS>>>(out, USUAL_ROUNDS * load(N, step, done))), ...);
}

int main(int count, char** words) {
  const int steps = count > 1 ? std::atoi(words[1]) : 1;
  float* out;
  cudaMalloc(&out, BLOCKS * THREADS * sizeof(float));
  for (int step = 0; step < steps; step++) {
    launch_all(out, step, double(step) / steps, std::make_integer_sequence<int, KERNELS>());
  }
  const cudaError_t status = cudaDeviceSynchronize();
  std::printf("known: %s\n", cudaGetErrorString(status));
  return status != cudaSuccess;
}
