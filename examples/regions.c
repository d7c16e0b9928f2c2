/* cc regions.c -I../nvcd/include -I$CUDA_HOME/include -L../target/release -lnvcd -lcuda
 * BENCH_EVENTS=sm__warps_launched LD_LIBRARY_PATH=../target/release ./a.out */
#include <cuda.h>
#include <nvcd.h>
#include <stdio.h>

static const char ptx[] = ".version 6.0\n.target sm_52\n.address_size 64\n.visible .entry idle() { ret; }";

int main(void) {
  CUcontext context;
  CUmodule module;
  CUfunction idle;
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
      cuModuleLoadData(&module, ptx) || cuModuleGetFunction(&idle, module, "idle"))
    return 1;

  nvcd_begin("solve");
  cuLaunchKernel(idle, 8, 1, 1, 256, 1, 1, 0, NULL, NULL, NULL);
  nvcd_end();

  double warps;
  if (nvcd_read("sm__warps_launched", &warps) == NVCD_EXACT) printf("%.0f warps\n", warps);
  return 0;
}
