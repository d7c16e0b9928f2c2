/* Builds, changes and replays graphs as its arguments say, on the fake or an H100. It keeps a model
 * of each graph, and after every replay the memory must be as the model says. A kernel multiplies a
 * word by 31 and adds a digit of its own, so a node that is lost, repeated, moved or stale shows.
 *
 *   slot=S                 choose the graph that other steps act on; 0 at first
 *   capture or build ...   begin it, by capture or node by node; then `made`, or `kept` not to instantiate
 *   name=N k=W             a kernel of W warps; outside a graph, an ordinary launch
 *   cluster=W cooperative=W shared=W          kernels of those names, which need what they say
 *   copy fill copy2d fill2d pageable          one node each       host   a copy, a host node and a copy
 *   fork side ... main ... join               two branches, with a copy at either end
 *   only by capture:  programmatic=W
 *   only when built:  empty record wait (and a copy) child=S first=W (before all others)
 *                     alloc (and free) if=W write updatable=W, and on the fake type=T and foreign=W
 *   replay  instantiate[=params|device]  destroy  destroy-source  clone  shrink (the shared memory limit)
 *   set=I[:X]              change node I: a kernel to the current name and X warps, a child to slot X
 *   disable=I enable=I     update=S misfit=S: a whole update from slot S that must succeed, or fail
 *   via=generic|per-thread|plain              which calls add and change nodes, or replay
 *   push=N pop  begin=N end  times=N ( ... )  address  resident  sleep=MS */
#define _GNU_SOURCE
#include <cuda.h>
#include <dlfcn.h>
#include <nvcd.h>
#include <nvtx3/nvToolsExt.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(call) check(call, #call)
#define IS(word) (!strcmp(verb, word))
#define TYPE(name) CU_GRAPH_NODE_TYPE_##name

/* Offsets into the device's memory. */
enum { MAIN = 0, SIDE = 4, COPIED = 8, FILLED = 16, ROWS = 20, AWAITED = 24, WRITTEN = 28, PITCH = 512, BYTES = 2 * PITCH };
enum { SHARED_BYTES = 64 << 10, CLUSTER = 2 };

typedef struct Graph Graph;

typedef struct {
  CUgraphNodeType type;
  CUgraphNode handle;
  int is_disabled;
  CUdeviceptr to, from;
  unsigned digit, width, height, warps, shared;
  CUfunction function;
  CUlaunchAttribute attribute;
  CUevent event;
  Graph *inner;
} Node;

struct Graph {
  CUgraph source;
  CUgraphExec executable;
  Node *nodes;
  int count;
};

static CUcontext context;
static CUstream streams[2];
static CUevent before, meeting;
static CUdeviceptr memory;
static unsigned *pinned, pageable, last_digit;
static struct { unsigned char memory[BYTES]; unsigned pinned[2], pageable; } expected;

static Graph slots[16], *graph = slots;
static enum { OUTSIDE, CAPTURING, BUILDING } mode;
static int lane;
/* The nodes that the next one in each lane will follow. */
static struct { CUgraphNode nodes[2]; size_t count; } tails[2];
static const char *name = "mix", *via = "plain", *playing;

static void check(int status, const char *call) {
  if (status) fprintf(stderr, "graphs: %s: %s: %d\n", playing, call, status), _exit(2);
}

/* The model. */

static void *modelled(CUdeviceptr address) {
  if (address == (CUdeviceptr)&pageable) return &expected.pageable;
  if (address - (CUdeviceptr)pinned < sizeof expected.pinned) return (char *)expected.pinned + (address - (CUdeviceptr)pinned);
  return expected.memory + (address - memory);
}

static void mix(unsigned *word, unsigned digit) { *word = *word * 31 + digit; }

static void model(const Node *node) {
  if (node->is_disabled) return;
  if (node->type == TYPE(KERNEL) || node->type == TYPE(HOST)) mix(modelled(node->to), node->digit);
  for (unsigned row = 0; row < node->height; row++) {
    const void *from = node->from ? modelled(node->from + row * PITCH) : &node->digit;
    memmove(modelled(node->to + row * PITCH), from, node->width);
  }
  for (int i = 0; node->inner && i < node->inner->count; i++) model(&node->inner->nodes[i]);
}

static void verify(void) {
  unsigned got[BYTES / 4], *wanted = (unsigned *)expected.memory;
  CHECK(cuStreamSynchronize(streams[0]));
  CHECK(cuMemcpyDtoH(got, memory, BYTES));
  for (int i = 0; i < BYTES / 4; i++)
    if (got[i] != wanted[i]) fprintf(stderr, "graphs: CORRUPTED: %#x at %d, not %#x\n", got[i], 4 * i, wanted[i]), _exit(1);
  CHECK(pageable != expected.pageable);
}

static Node *append(Graph *to, Node node) {
  if (to->count % 1024 == 0) to->nodes = realloc(to->nodes, (to->count + 1024) * sizeof node);
  to->nodes[to->count] = node;
  return &to->nodes[to->count++];
}

static Graph *copy_of(const Graph *original) {
  Graph *copy = calloc(1, sizeof *copy);
  copy->source = original->source;
  for (int i = 0; i < original->count; i++) append(copy, original->nodes[i]);
  return copy;
}

/* Kernels. */

static CUfunction compile(const char *entry) {
  /* Each special kernel spoils its digit unless it was launched as it should be. */
  const char *global = "", *directive = "", *start = "";
  if (!strcmp(entry, "cluster")) directive = ".explicitcluster", start = "mov.u32 x, %cluster_nctarank; setp.ne.u32 q, x, 2;";
  if (!strcmp(entry, "cooperative")) start = "mov.b32 x, %envreg1; mov.b32 y, %envreg2; or.b32 x, x, y; setp.eq.u32 q, x, 0;";
  if (!strcmp(entry, "shared")) global = ".extern .shared .align 4 .b8 pool[];", start = "mov.u32 x, %dynamic_smem_size; setp.ne.u32 q, x, 65536;";
  if (!strcmp(entry, "programmatic")) start = "griddepcontrol.wait;";
  const char *frame = ".version 7.8\n.target sm_90\n.address_size 64\n%s\n.visible .entry %s(.param .u64 word, .param .u32 digit) %s {\n"
                      ".reg .u64 a; .reg .u32 d, x, y; .reg .pred q; ld.param.u64 a, [word]; ld.param.u32 d, [digit];\n"
                      "setp.eq.u32 q, d, 0; %s @q add.u32 d, d, 1;\n"
                      "mov.u32 x, %%tid.x; mov.u32 y, %%ctaid.x; or.b32 x, x, y; setp.ne.u32 q, x, 0; @q ret;\n"
                      "ld.volatile.u32 x, [a]; mad.lo.u32 x, x, 31, d; st.volatile.u32 [a], x; ret; }";
  char *ptx;
  CUmodule module;
  CUfunction function;
  CHECK(asprintf(&ptx, frame, global, entry, directive, start) < 0);
  CHECK(cuModuleLoadData(&module, ptx));
  CHECK(cuModuleGetFunction(&function, module, entry));
  if (*global) CHECK(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, SHARED_BYTES));
  free(ptx);
  return function;
}

static CUfunction function_named(const char *entry) {
  static struct { char name[64]; CUfunction function; } known[64], *it;
  for (it = known; it->function; it++)
    if (!strcmp(it->name, entry)) return it->function;
  snprintf(it->name, sizeof it->name, "%s", entry);
  return it->function = compile(entry);
}

/* Nodes, as the model has them and as the driver takes them. */

static unsigned new_digit(void) { return last_digit++ % 251 + 1; }
static void mix_on_host(void *digit) { mix(pinned, (uintptr_t)digit); }
static void arrive_late(void *digit) { usleep(2000), pinned[1] = (uintptr_t)digit; }

static CUevent new_event(void) {
  CUevent event;
  CHECK(cuEventCreate(&event, 0));
  return event;
}

static Node kernel(CUfunction function, unsigned warps) {
  return (Node){TYPE(KERNEL), .function = function, .warps = warps, .to = memory + (lane ? SIDE : MAIN), .digit = new_digit()};
}

static Node copy(CUdeviceptr to, CUdeviceptr from, unsigned width, unsigned height) {
  return (Node){TYPE(MEMCPY), .to = to, .from = from, .width = width, .height = height};
}

static Node fill(CUdeviceptr to, unsigned width, unsigned height) {
  return (Node){TYPE(MEMSET), .to = to, .width = width, .height = height, .digit = new_digit()};
}

static int is_on_device(CUdeviceptr address) { return address - memory < BYTES; }

/* It points at storage that the next call uses again, so a driver or a tool must copy what it needs. */
static CUgraphNodeParams params_of(const Node *node) {
  static Node held;
  static void *arguments[] = {&held.to, &held.digit};
  static CUstreamBatchMemOpParams write;
  CUgraphNodeParams it;
  memset(&it, 0, sizeof it);
  held = *node;
  switch (it.type = node->type) {
  case TYPE(KERNEL): it.kernel = (CUDA_KERNEL_NODE_PARAMS_v3){node->function, node->warps, 1, 1, 32, 1, 1, node->shared, arguments}; break;
  case TYPE(MEMSET): it.memset = (CUDA_MEMSET_NODE_PARAMS_v2){node->to, PITCH, node->digit, node->width, 1, node->height, context}; break;
  case TYPE(HOST): it.host = (CUDA_HOST_NODE_PARAMS_v2){mix_on_host, (void *)(uintptr_t)node->digit}; break;
  case TYPE(GRAPH): it.graph.graph = node->inner->source; break;
  case TYPE(EVENT_RECORD): it.eventRecord.event = node->event; break;
  case TYPE(WAIT_EVENT): it.eventWait.event = node->event; break;
  case TYPE(MEM_FREE): it.free.dptr = node->to; break;
  case TYPE(MEM_ALLOC):
    it.alloc.poolProps = (CUmemPoolProps){.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    it.alloc.bytesize = BYTES;
    break;
  case TYPE(MEMCPY):
    it.memcpy.copyCtx = context;
    it.memcpy.copyParams = (CUDA_MEMCPY3D){
        .srcMemoryType = is_on_device(node->from) ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST, .srcDevice = node->from, .srcHost = (void *)node->from,
        .dstMemoryType = is_on_device(node->to) ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST, .dstDevice = node->to, .dstHost = (void *)node->to,
        .WidthInBytes = node->width, .Height = node->height, .Depth = 1, .srcHeight = node->height, .dstHeight = node->height,
        .srcPitch = node->height > 1 ? PITCH : node->width, .dstPitch = node->height > 1 ? PITCH : node->width};
    break;
  case TYPE(BATCH_MEM_OP):
    write.writeValue.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
    write.writeValue.address = node->to, write.writeValue.value = node->digit;
    it.memOp = (CUDA_BATCH_MEM_OP_NODE_PARAMS_v2){context, 1, &write};
    break;
  case TYPE(CONDITIONAL):
    it.conditional = (CUDA_CONDITIONAL_NODE_PARAMS){.type = CU_GRAPH_COND_TYPE_IF, .size = 1, .ctx = context};
    CHECK(cuGraphConditionalHandleCreate(&it.conditional.handle, graph->source, context, 1, CU_GRAPH_COND_ASSIGN_DEFAULT));
    break;
  default: break;
  }
  return it;
}

static int issue(Node *node) {
  CUgraphNodeParams it = params_of(node);
  CUstream stream = streams[lane];
  CUlaunchConfig config = {node->warps, 1, 1, 32, 1, 1, node->shared, stream, &node->attribute, node->attribute.id != 0};
  switch (node->type) {
  case TYPE(KERNEL): return cuLaunchKernelEx(&config, node->function, it.kernel.kernelParams, NULL);
  case TYPE(MEMCPY): return node->height > 1 ? cuMemcpy3DAsync(&it.memcpy.copyParams, stream) : cuMemcpyAsync(node->to, node->from, node->width, stream);
  case TYPE(MEMSET): return node->height > 1 ? cuMemsetD2D32Async(node->to, PITCH, node->digit, 1, node->height, stream) : cuMemsetD8Async(node->to, node->digit, 1, stream);
  case TYPE(HOST): return cuLaunchHostFunc(stream, it.host.fn, it.host.userData);
  default: return CUDA_ERROR_NOT_SUPPORTED;
  }
}

/* In the calls for one type, a type's parameters are the start of those in the generic call. */
static int attach(Node *node, CUgraph to, const CUgraphNode *after, size_t count) {
  CUgraphNodeParams it = params_of(node);
  CUgraphNode *made = &node->handle;
  if (strcmp(via, "generic")) switch (node->type) {
    case TYPE(KERNEL): return cuGraphAddKernelNode(made, to, after, count, (void *)&it.kernel);
    case TYPE(MEMCPY): return cuGraphAddMemcpyNode(made, to, after, count, &it.memcpy.copyParams, context);
    case TYPE(MEMSET): return cuGraphAddMemsetNode(made, to, after, count, (void *)&it.memset, context);
    case TYPE(HOST): return cuGraphAddHostNode(made, to, after, count, (void *)&it.host);
    case TYPE(EMPTY): return cuGraphAddEmptyNode(made, to, after, count);
    case TYPE(GRAPH): return cuGraphAddChildGraphNode(made, to, after, count, it.graph.graph);
    case TYPE(EVENT_RECORD): return cuGraphAddEventRecordNode(made, to, after, count, node->event);
    case TYPE(WAIT_EVENT): return cuGraphAddEventWaitNode(made, to, after, count, node->event);
    default: break;
    }
  CHECK(cuGraphAddNode(made, to, after, NULL, count, &it));
  if (node->type == TYPE(MEM_ALLOC)) node->to = it.alloc.dptr;
  return node->type == TYPE(CONDITIONAL) ? attach(node->inner->nodes, it.conditional.phGraph_out[0], NULL, 0) : 0;
}

static int send_change(const Node *node) {
  CUgraphNodeParams it = params_of(node);
  CUgraphExec to = graph->executable;
  if (strcmp(via, "generic")) switch (node->type) {
    case TYPE(KERNEL): return cuGraphExecKernelNodeSetParams(to, node->handle, (void *)&it.kernel);
    case TYPE(MEMCPY): return cuGraphExecMemcpyNodeSetParams(to, node->handle, &it.memcpy.copyParams, context);
    case TYPE(MEMSET): return cuGraphExecMemsetNodeSetParams(to, node->handle, (void *)&it.memset, context);
    case TYPE(HOST): return cuGraphExecHostNodeSetParams(to, node->handle, (void *)&it.host);
    case TYPE(GRAPH): return cuGraphExecChildGraphNodeSetParams(to, node->handle, it.graph.graph);
    case TYPE(EVENT_RECORD): return cuGraphExecEventRecordNodeSetEvent(to, node->handle, node->event);
    case TYPE(WAIT_EVENT): return cuGraphExecEventWaitNodeSetEvent(to, node->handle, node->event);
    case TYPE(BATCH_MEM_OP): return cuGraphExecBatchMemOpNodeSetParams(to, node->handle, (void *)&it.memOp);
    default: break;
    }
  return cuGraphExecNodeSetParams(to, node->handle, &it);
}

/* The steps. */

static Node add(Node node) {
  if (mode != BUILDING) CHECK(issue(&node));
  else {
    CHECK(attach(&node, graph->source, tails[lane].count ? tails[lane].nodes : NULL, tails[lane].count));
    if (node.attribute.id) CHECK(cuGraphKernelNodeSetAttribute(node.handle, node.attribute.id, &node.attribute.value));
    tails[lane].nodes[0] = node.handle, tails[lane].count = 1;
  }
  if (mode == OUTSIDE) model(&node);
  else append(graph, node);
  return node;
}

static void add_special(const char *entry, unsigned warps, CUlaunchAttributeID id, CUlaunchAttributeValue value) {
  Node node = kernel(function_named(entry), warps);
  node.attribute = (CUlaunchAttribute){.id = id, .value = value};
  node.shared = strcmp(entry, "shared") ? 0 : SHARED_BYTES;
  add(node);
}

static void add_first(unsigned warps) {
  Node node = kernel(function_named(name), warps);
  CHECK(attach(&node, graph->source, NULL, 0));
  CHECK(cuGraphAddDependencies(graph->source, &node.handle, &graph->nodes[0].handle, NULL, 1));
  append(graph, node);
  memmove(graph->nodes + 1, graph->nodes, (graph->count - 1) * sizeof node);
  graph->nodes[0] = node;
}

static CUfunction of_another_context(void) {
  CUcontext other;
  CHECK(cuCtxCreate(&other, NULL, 0, 0));
  CUfunction function = compile("foreign");
  CHECK(cuCtxSetCurrent(context));
  return function;
}

/* Makes one lane follow the other too. */
static void meet(int follower) {
  if (mode == CAPTURING) CHECK(cuEventRecord(meeting, streams[!follower])), CHECK(cuStreamWaitEvent(streams[follower], meeting, 0));
  else tails[follower].nodes[follower ? 0 : 1] = tails[!follower].nodes[0], tails[follower].count = follower ? 1 : 2;
}

static int add_nodes(const char *verb, int number) {
  CUdeviceptr word = memory + (lane ? SIDE : MAIN), host = (CUdeviceptr)pinned;
  if (IS("k")) add(kernel(function_named(name), number));
  else if (IS("first")) add_first(number);
  else if (IS("foreign")) add(kernel(of_another_context(), number));
  else if (IS("shared")) add_special(verb, number, CU_LAUNCH_ATTRIBUTE_IGNORE, (CUlaunchAttributeValue){0});
  else if (IS("cluster")) add_special(verb, number, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, (CUlaunchAttributeValue){.clusterDim = {CLUSTER, 1, 1}});
  else if (IS("cooperative")) add_special(verb, number, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, (CUlaunchAttributeValue){.cooperative = 1});
  else if (IS("programmatic"))
    add_special(verb, number, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, (CUlaunchAttributeValue){.programmaticStreamSerializationAllowed = 1});
  else if (IS("updatable"))
    add_special(verb, number, CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE, (CUlaunchAttributeValue){.deviceUpdatableKernelNode = {1}});
  else if (IS("copy")) add(copy(memory + COPIED, word, 4, 1));
  else if (IS("copy2d")) add(copy(memory + ROWS, memory + FILLED, 4, 2));
  else if (IS("pageable")) add(copy((CUdeviceptr)&pageable, word, 4, 1));
  /* The top byte, so that the rest keeps the word's history. */
  else if (IS("fill")) add(fill(word + 3, 1, 1));
  else if (IS("fill2d")) add(fill(memory + FILLED, 4, 2));
  else if (IS("host")) add(copy(host, word, 4, 1)), add((Node){TYPE(HOST), .to = host, .digit = new_digit()}), add(copy(word, host, 4, 1));
  else if (IS("fork")) add(copy(memory + SIDE + 3, memory + MAIN, 1, 1)), meet(1);
  else if (IS("side") || IS("main")) lane = IS("side");
  else if (IS("join")) lane = 0, meet(0), add(copy(memory + MAIN + 3, memory + SIDE, 1, 1));
  else if (IS("empty")) add((Node){TYPE(EMPTY)});
  else if (IS("type")) add((Node){number});
  else if (IS("record")) add((Node){TYPE(EVENT_RECORD), .event = new_event()});
  else if (IS("wait")) add((Node){TYPE(WAIT_EVENT), .event = new_event()}), add(copy(memory + AWAITED, host + 4, 4, 1));
  else if (IS("child")) add((Node){TYPE(GRAPH), .inner = copy_of(&slots[number])});
  else if (IS("alloc")) add((Node){TYPE(MEM_FREE), .to = add((Node){TYPE(MEM_ALLOC)}).to});
  else if (IS("write")) add((Node){TYPE(BATCH_MEM_OP), .to = memory + WRITTEN, .width = 4, .height = 1, .digit = new_digit()});
  else if (IS("if")) {
    Graph *body = calloc(1, sizeof *body);
    append(body, kernel(function_named(name), number));
    add((Node){TYPE(CONDITIONAL), .inner = body});
  } else return 0;
  return 1;
}

static void replay(void) {
  __typeof__(&cuGraphLaunch) launch = strcmp(via, "per-thread") ? cuGraphLaunch : dlsym(RTLD_DEFAULT, "cuGraphLaunch_ptsz");
  /* The per-thread call takes no stream to mean the thread's own. */
  CUstream stream = launch == cuGraphLaunch ? streams[0] : CU_STREAM_PER_THREAD;
  Node *end = graph->nodes + graph->count;
  float elapsed;
  if (launch != cuGraphLaunch) CHECK(cuStreamSynchronize(streams[0]));
  for (Node *node = graph->nodes; node < end; node++) {
    if (node->type == TYPE(EVENT_RECORD)) CHECK(cuEventRecord(before, stream));
    if (node->type != TYPE(WAIT_EVENT)) continue;
    CHECK(cuLaunchHostFunc(streams[1], arrive_late, (void *)(uintptr_t)(expected.pinned[1] = new_digit())));
    CHECK(cuEventRecord(node->event, streams[1]));
  }
  CHECK(launch(graph->executable, launch == cuGraphLaunch ? stream : NULL));
  CHECK(cuStreamSynchronize(stream));
  for (Node *node = graph->nodes; node < end; node++) {
    model(node);
    if (node->type == TYPE(EVENT_RECORD)) CHECK(cuEventElapsedTime(&elapsed, before, node->event)), CHECK(elapsed < 0);
  }
  verify();
}

static void change(Node *node, int argument) {
  node->digit = new_digit();
  if (node->type == TYPE(KERNEL)) node->function = function_named(name), node->warps = argument;
  if (node->type == TYPE(MEMCPY)) node->to ^= 4;
  if (node->type == TYPE(GRAPH)) node->inner = copy_of(&slots[argument]);
  if (node->event) node->event = new_event();
  CHECK(send_change(node));
}

static void update(const Graph *from) {
  CUgraphExecUpdateResultInfo result;
  CHECK(cuGraphExecUpdate(graph->executable, from->source, &result));
  for (int i = 0; i < graph->count; i++) {
    Node old = graph->nodes[i];
    graph->nodes[i] = from->nodes[i];
    graph->nodes[i].handle = old.handle, graph->nodes[i].is_disabled = old.is_disabled;
  }
}

static void instantiate(const char *how) {
  CUDA_GRAPH_INSTANTIATE_PARAMS params = {CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD, streams[0]};
  if (!strcmp(how, "params")) CHECK(cuGraphInstantiateWithParams(&graph->executable, graph->source, &params));
  else CHECK(cuGraphInstantiate(&graph->executable, graph->source, strcmp(how, "device") ? 0 : CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH));
}

static int act_on_graph(const char *verb, const char *text, int number) {
  CUgraphExecUpdateResultInfo result;
  CUgraph original = graph->source;
  if (IS("slot")) graph = &slots[number];
  else if (IS("capture")) graph->count = 0, mode = CAPTURING, CHECK(cuStreamBeginCapture(streams[0], CU_STREAM_CAPTURE_MODE_GLOBAL));
  else if (IS("build")) graph->count = tails[0].count = 0, mode = BUILDING, CHECK(cuGraphCreate(&graph->source, 0));
  else if (IS("made") || IS("kept")) {
    if (mode == CAPTURING) CHECK(cuStreamEndCapture(streams[0], &graph->source));
    mode = OUTSIDE;
    if (IS("made")) instantiate("");
  } else if (IS("instantiate")) instantiate(text);
  else if (IS("replay")) replay();
  else if (IS("set")) change(&graph->nodes[number], atoi(strchr(text, ':') ? strchr(text, ':') + 1 : "0"));
  else if (IS("disable") || IS("enable")) {
    graph->nodes[number].is_disabled = IS("disable");
    CHECK(cuGraphNodeSetEnabled(graph->executable, graph->nodes[number].handle, IS("enable")));
  } else if (IS("update")) update(&slots[number]);
  else if (IS("misfit")) CHECK(cuGraphExecUpdate(graph->executable, slots[number].source, &result) != CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
  else if (IS("clone")) CHECK(cuGraphClone(&graph->source, original)), CHECK(cuGraphDestroy(original));
  else if (IS("destroy")) CHECK(cuGraphExecDestroy(graph->executable));
  else if (IS("destroy-source")) CHECK(cuGraphDestroy(graph->source));
  else if (IS("shrink")) CHECK(cuFuncSetAttribute(function_named("shared"), CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 1024));
  else if (IS("address")) printf("address %p\n", (void *)graph->executable);
  else return 0;
  return 1;
}

static void print_resident(void) {
  char line[256];
  FILE *file = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, file))
    if (strstr(line, "VmRSS")) fputs(line, stdout);
  fclose(file);
}

static int act_on_process(const char *verb, const char *text, int number) {
  if (IS("name")) name = text;
  else if (IS("via")) via = text;
  else if (IS("push")) nvtxRangePushA(text);
  else if (IS("pop")) nvtxRangePop();
  else if (IS("begin")) nvcd_begin(text);
  else if (IS("end")) nvcd_end();
  else if (IS("sleep")) usleep(number * 1000);
  else if (IS("resident")) print_resident();
  else return 0;
  return 1;
}

/* Gives the end of the block. */
static char **play(char **step) {
  for (; *step && strcmp(*step, ")"); step++) {
    char verb[16] = "", **body = step + 2;
    size_t length = strcspn(playing = *step, "=");
    memcpy(verb, *step, length < sizeof verb ? length : 0);
    const char *text = *step + length + ((*step)[length] != 0);
    int number = atoi(text);
    if (IS("times")) while (number--) step = play(body);
    else CHECK(!add_nodes(verb, number) && !act_on_graph(verb, text, number) && !act_on_process(verb, text, number));
  }
  return step;
}

int main(int count, char **arguments) {
  playing = arguments[0];
  CHECK(cuInit(0));
  CHECK(cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxSetCurrent(context));
  CHECK(cuMemAlloc(&memory, BYTES));
  CHECK(cuMemsetD32(memory, 0, BYTES / 4));
  CHECK(cuMemAllocHost((void **)&pinned, sizeof expected.pinned));
  CHECK(cuCtxSynchronize());
  for (int i = 0; i < 2; i++) CHECK(cuStreamCreate(&streams[i], CU_STREAM_NON_BLOCKING));
  before = new_event(), meeting = new_event();
  /* Loading a module can spoil a capture, so they are all loaded now. */
  function_named(name);
  for (int i = 1; i < count; i++) {
    const char *special[] = {"cluster", "cooperative", "shared", "programmatic"};
    if (!strncmp(arguments[i], "name=", 5)) function_named(arguments[i] + 5);
    for (int j = 0; j < 4; j++)
      if (!strncmp(arguments[i], special[j], strlen(special[j]))) function_named(special[j]);
  }
  play(arguments + 1);
  verify();
  puts("graphs: ok");
  return 0;
}
