// Changes one graph by each of the runtime's calls, which may reach the driver by any route, and
// checks a replay after each. It prints the kernels that ran, as `name=warps`.
#include <cuda_runtime.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>

#define CHECK(call) check(call, #call)

static void check(int status, const char* call) {
  if (status) fprintf(stderr, "updates: after `%s`: %d\n", call, status), exit(2);
}

__device__ void mix(unsigned* word, unsigned digit) {
  if (blockIdx.x == 0 && threadIdx.x == 0) *word = *word * 31 + digit;
}

extern "C" __global__ void first(unsigned* word, unsigned digit) { mix(word, digit); }

extern "C" __global__ void second(unsigned* word, unsigned digit) { mix(word, digit); }

extern "C" __global__ void inner(unsigned* word, unsigned digit) { mix(word, digit); }

__device__ unsigned symbol[4];

// What the graph should do. A kernel's digit is its warps.
struct Plan {
  unsigned fill = 1, warps = 2, inner_warps = 3, note = 4;
  bool is_second = false, is_enabled = true;
  unsigned *from, *to;
  cudaEvent_t awaited, recorded;
};

struct Built {
  cudaGraph_t graph;
  cudaGraphNode_t wait, fill, kernel, child, copy, host, record;
};

static Plan plan;
static unsigned *word, *symbols, noted;
static void* arguments[2];
static cudaStream_t stream;
static cudaGraphExec_t executable;

static cudaEvent_t new_event() {
  cudaEvent_t event;
  CHECK(cudaEventCreate(&event));
  return event;
}

static cudaKernelNodeParams launch_of(void (*function)(unsigned*, unsigned), unsigned* warps) {
  arguments[0] = &word, arguments[1] = warps;
  return {(void*)function, dim3(*warps), dim3(32), 0, arguments, nullptr};
}

static cudaKernelNodeParams kernel() {
  return launch_of(plan.is_second ? second : first, &plan.warps);
}

static cudaMemsetParams fill() { return {word, 0, plan.fill, 4, 1, 1}; }

static void take_note(void* note) { noted += (uintptr_t)note; }

static cudaHostNodeParams host() { return {take_note, (void*)(uintptr_t)plan.note}; }

static cudaGraph_t child() {
  cudaGraph_t graph;
  cudaGraphNode_t node;
  auto params = launch_of(inner, &plan.inner_warps);
  CHECK(cudaGraphCreate(&graph, 0));
  CHECK(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &params));
  return graph;
}

static Built build() {
  Built it;
  auto filling = fill();
  auto noting = host();
  auto launching = kernel();
  CHECK(cudaGraphCreate(&it.graph, 0));
  CHECK(cudaGraphAddEventWaitNode(&it.wait, it.graph, nullptr, 0, plan.awaited));
  CHECK(cudaGraphAddMemsetNode(&it.fill, it.graph, &it.wait, 1, &filling));
  CHECK(cudaGraphAddKernelNode(&it.kernel, it.graph, &it.fill, 1, &launching));
  CHECK(cudaGraphAddChildGraphNode(&it.child, it.graph, &it.kernel, 1, child()));
  CHECK(cudaGraphAddMemcpyNode1D(&it.copy, it.graph, &it.child, 1, plan.to, plan.from, 4,
                                 cudaMemcpyDeviceToDevice));
  CHECK(cudaGraphAddHostNode(&it.host, it.graph, &it.copy, 1, &noting));
  CHECK(cudaGraphAddEventRecordNode(&it.record, it.graph, &it.host, 1, plan.recorded));
  return it;
}

static unsigned fetch(const unsigned* from) {
  unsigned value;
  CHECK(cudaMemcpy(&value, from, 4, cudaMemcpyDeviceToHost));
  return value;
}

static void replay_after(int status, const char* change) {
  check(status, change);
  cudaEvent_t before = new_event();
  float elapsed;
  noted = 0;
  CHECK(cudaEventRecord(before, stream));
  CHECK(cudaEventRecord(plan.awaited, stream));
  CHECK(cudaGraphLaunch(executable, stream));
  CHECK(cudaStreamSynchronize(stream));
  unsigned expected =
      (plan.is_enabled ? plan.fill * 31 + plan.warps : plan.fill) * 31 + plan.inner_warps;
  check(fetch(word) != expected || fetch(plan.to) != fetch(plan.from) || noted != plan.note,
        change);
  check(cudaEventElapsedTime(&elapsed, before, plan.recorded) || elapsed < 0, change);
  if (plan.is_enabled) printf("%s=%u ", plan.is_second ? "second" : "first", plan.warps);
  printf("inner=%u ", plan.inner_warps);
}

#define REPLAY_AFTER(change) replay_after(change, #change)

int main() {
  const cudaMemcpyKind within = cudaMemcpyDeviceToDevice;
  CHECK(cudaMalloc(&word, 32));
  CHECK(cudaGetSymbolAddress((void**)&symbols, symbol));
  CHECK(cudaStreamCreate(&stream));
  plan.from = word, plan.to = word + 1, plan.awaited = new_event(), plan.recorded = new_event();
  Built it = build();
  REPLAY_AFTER(cudaGraphInstantiate(&executable, it.graph, 0));

  plan.is_second = true, plan.warps = 5;
  auto launching = kernel();
  REPLAY_AFTER(cudaGraphExecKernelNodeSetParams(executable, it.kernel, &launching));
  plan.fill = 6;
  auto filling = fill();
  REPLAY_AFTER(cudaGraphExecMemsetNodeSetParams(executable, it.fill, &filling));
  plan.note = 7;
  auto noting = host();
  REPLAY_AFTER(cudaGraphExecHostNodeSetParams(executable, it.host, &noting));
  plan.inner_warps = 8;
  REPLAY_AFTER(cudaGraphExecChildGraphNodeSetParams(executable, it.child, child()));
  REPLAY_AFTER(
      cudaGraphExecEventRecordNodeSetEvent(executable, it.record, plan.recorded = new_event()));
  REPLAY_AFTER(cudaGraphExecEventWaitNodeSetEvent(executable, it.wait, plan.awaited = new_event()));

  plan.to = word + 2;
  REPLAY_AFTER(cudaGraphExecMemcpyNodeSetParams1D(executable, it.copy, plan.to, word, 4, within));
  cudaMemcpy3DParms copying = {};
  copying.srcPtr = {word, 4, 4, 1}, copying.dstPtr = {plan.to = word + 3, 4, 4, 1};
  copying.extent = {4, 1, 1}, copying.kind = within;
  REPLAY_AFTER(cudaGraphExecMemcpyNodeSetParams(executable, it.copy, &copying));
  plan.to = symbols;
  REPLAY_AFTER(
      cudaGraphExecMemcpyNodeSetParamsToSymbol(executable, it.copy, symbol, word, 4, 0, within));
  plan.from = symbols, plan.to = word + 4;
  REPLAY_AFTER(cudaGraphExecMemcpyNodeSetParamsFromSymbol(executable, it.copy, plan.to, symbol, 4,
                                                          0, within));

  plan.is_second = false, plan.warps = 9;
  launching = kernel();
  cudaGraphNodeParams any = {cudaGraphNodeTypeKernel};
  any.kernel.func = launching.func, any.kernel.kernelParams = launching.kernelParams;
  any.kernel.gridDim = launching.gridDim, any.kernel.blockDim = launching.blockDim;
  REPLAY_AFTER(cudaGraphExecNodeSetParams(executable, it.kernel, &any));
  REPLAY_AFTER(cudaGraphNodeSetEnabled(executable, it.kernel, plan.is_enabled = false));
  REPLAY_AFTER(cudaGraphNodeSetEnabled(executable, it.kernel, plan.is_enabled = true));

  plan.warps = 10, plan.inner_warps = 11, plan.fill = 12, plan.note = 13, plan.from = word;
  cudaGraphExecUpdateResultInfo result;
  REPLAY_AFTER(cudaGraphExecUpdate(executable, build().graph, &result));
  CHECK(cudaGraphExecDestroy(executable));
  puts("");
}
