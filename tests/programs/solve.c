/* The GPU work that examples/regions.f90 calls: one launch of 64 warps. */
#include <cuda.h>

void solve_(void) {
  CUcontext context;
  CUmodule module;
  CUfunction kernel;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  cuModuleLoadData(&module, ".version 6.0\n.target sm_52\n.address_size 64\n.visible .entry idle() { ret; }");
  cuModuleGetFunction(&kernel, module, "idle");
  cuLaunchKernel(kernel, 8, 1, 1, 256, 1, 1, 0, 0, 0, 0);
}
