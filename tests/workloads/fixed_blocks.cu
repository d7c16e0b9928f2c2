// A graph of kernels whose block or cluster size is compiled in. It prints the shape that each ran with.
#include <cooperative_groups.h>

#include <cstdio>

__device__ void note_shape(unsigned* shape) {
  shape[0] = gridDim.x, shape[1] = blockDim.x;
  shape[2] = cooperative_groups::this_cluster().num_blocks();
}

__global__ void __cluster_dims__(2, 1, 1) clustered(unsigned* shape) { note_shape(shape); }
__block_size__((64, 1, 1), (2, 1, 1)) __global__ void both(unsigned* shape) { note_shape(shape); }
__block_size__((64, 1, 1)) __global__ void sized(unsigned* shape) { note_shape(shape); }
__global__ void plain(unsigned* shape) { note_shape(shape); }

int main() {
  unsigned *shapes, found[4][3];
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaMalloc(&shapes, sizeof found);
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  clustered<<<4, 32, 0, stream>>>(shapes);
  both<<<4, 1, 0, stream>>>(shapes + 3);
  sized<<<4, 1, 0, stream>>>(shapes + 6);
  plain<<<3, 32, 0, stream>>>(shapes + 9);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&executable, graph, 0);
  cudaGraphLaunch(executable, stream);
  cudaStreamSynchronize(stream);
  cudaMemcpy(found, shapes, sizeof found, cudaMemcpyDeviceToHost);
  for (auto& it : found) printf("%ux%u/%u\n", it[0], it[1], it[2]);
  return cudaGetLastError();
}
