// nvcc regions.cu -I../nvcd/include -L../target/release -lnvcd
// LD_LIBRARY_PATH=../target/release ./a.out
#include <nvcd.h>

#include <cstdio>

__global__ void scale(float* x) { x[blockIdx.x * blockDim.x + threadIdx.x] *= 2; }

int main() {
  float* x;
  cudaMalloc(&x, 1024 * 256 * sizeof(float));
  {
    nvcd::region solve("solve");
    for (int step = 0; step < 3; step++) {
      nvcd::region inner("step");
      scale<<<1024, 256>>>(x);
    }
  }

  const nvcd_value* values;
  size_t count = nvcd_values(&values);
  for (size_t i = 0; i < count; i++) printf("%s = %.0f %s\n", values[i].metric, values[i].value, values[i].unit);
}
