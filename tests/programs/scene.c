/* Plays its arguments as steps, on the driver API, so that one program serves the fake and a GPU.
 * Every launch adds 1 to a word, and at the end the words must equal the launches.
 *
 *   k=W        launch W warps             name=N via=V  choose the kernel and the launch function
 *   shared=B   give plain launches B bytes of dynamic shared memory
 *   dev=D      use a device               bad           a launch that the driver rejects
 *   context    make and use a new one     destroy, primary, reset, fill, sync
 *   capture ... captured, then graph      waiter ... release: a kernel that waits for the host
 *   stream=N   from now on, this thread's Nth non-blocking stream in its context; 0 at first
 *   stream=legacy   the null stream, which to via=per-thread is the thread's own
 *   follow=N   the stream waits, through an event, for the work so far of stream N, or of `legacy`
 *   shut, hostwait   the stream waits for `release`: on a word, or in a host function. Like waiter,
 *              each takes back an earlier release, so sync between the two
 *   tick ... tock   record timing events; tock waits for its own and prints `elapsed MICROSECONDS`
 *   copy       a synchronous copy to the host. It and fill are on the null stream
 *   unload     the module that was compiled last
 *   clear=B    a fill of B bytes in the stream
 *   fault      a kernel `faulty` that writes through a null pointer. Error 700 is then let pass,
 *              the next sync prints `sync STATUS`, and the words are not checked
 *   cig ... cigdone   a capture for a graphics API, whose launches never run; only on the fake
 *   push=N pop start=N stop               NVTX; wide=N, domain=N and undomain use its other forms
 *   payload-push, payload-pop, payload-start and payload-stop use its payload extension
 *   begin=N end read=METRIC flush         nvcd.h          lbegin=N lend ltime=F lreport  libnvcd.h
 *   measure=FOLDER ... measured           nvcd_start, with the environment's choices, and nvcd_stop
 *   times=N ( ... )  thread ( ... )  fork ( ... )  atexit ( ... )  join  post=N  await=N
 *   and the rest in act_on_process. A name of `null` is a null pointer.
 * As a number `rank` is the MPI rank plus 1, and as a device the rank itself. */
#define _GNU_SOURCE
#include <cuda.h>
#include <cudaProfiler.h>
#include <glob.h>
#include <libnvcd.h>
#include <nvcd.h>
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

LIBNVCD_STORE_FUNCTION_POINTERS_HERE;

#define CHECK(call) check(call, #call)
#define IS(word) (!strcmp(verb, word))

typedef __typeof__(&cuLaunchKernel) Launcher;

typedef struct {
  CUcontext handle;
  CUdeviceptr word, scratch;
  atomic_uint expected;
} Context;

static Context contexts[32];
static atomic_int context_count, posts[16], thread_count;
static Context *primaries[8];
static pthread_mutex_t setting_up = PTHREAD_MUTEX_INITIALIZER;
static pthread_t threads[64];
static volatile unsigned *flag;
static Context *flag_owner;
static atomic_int has_faulted, is_status_due;
static char **at_exit_steps;
static nvtxRangeId_t started;

static __thread Context *context;
static __thread int device, is_capturing;
static __thread unsigned nodes, nodes_before_cig, shared;
static __thread CUstream stream, streams[16];
static __thread CUevent tick;
static __thread CUmodule module;
static __thread CUfunction kernel;
static __thread CUgraphExec graph;
static __thread const char *name = "bump", *via = "plain";

static void check(int status, const char *call) {
  /* Another thread is exiting, and its status is the one that counts. */
  if (status == CUDA_ERROR_DEINITIALIZED) pause();
  if (status == CUDA_ERROR_ILLEGAL_ADDRESS && has_faulted) return;
  if (status) fprintf(stderr, "scene: %s: %d\n", call, status), _exit(2);
}

static const char *or_null(const char *text) { return strcmp(text, "null") ? text : NULL; }

static CUfunction compile(const char *entry, const char *body) {
  char *ptx;
  CUfunction function = NULL;
  const char *frame = ".version 6.0\n.target sm_52\n.address_size 64\n.visible .entry %s(.param .u64 p) {\n"
                      ".reg .u64 a; .reg .u32 x, y; .reg .pred q; ld.param.u64 a, [p];\n%s\nret; }";
  CHECK(asprintf(&ptx, frame, entry, body) < 0);
  CHECK(cuModuleLoadData(&module, ptx));
  CHECK(cuModuleGetFunction(&function, module, entry));
  free(ptx);
  return function;
}

/* To ncu, each domain that is created is another one, whatever its name. */
static nvtxDomainHandle_t library(void) {
  static __thread nvtxDomainHandle_t domain;
  return domain ? domain : (domain = nvtxDomainCreateA("library"));
}

static Context *new_context(CUcontext handle) {
  Context *made = &contexts[context_count];
  made->handle = handle;
  CHECK(cuCtxSetCurrent(handle));
  CHECK(cuMemAlloc(&made->word, 4));
  CHECK(cuMemsetD32(made->word, 0, 1));
  CHECK(cuCtxSynchronize());
  context_count++;
  return made;
}

static CUstream stream_named(const char *text) {
  unsigned number = atoi(text);
  if (!strcmp(text, "legacy")) return NULL;
  CHECK(number >= sizeof streams / sizeof *streams);
  if (!streams[number]) CHECK(cuStreamCreate(&streams[number], CU_STREAM_NON_BLOCKING));
  return streams[number];
}

static void use(Context *chosen) {
  context = chosen;
  kernel = NULL;
  CHECK(cuCtxSetCurrent(context->handle));
  memset(streams, 0, sizeof streams);
  stream = stream_named("0");
}

static void use_primary(void) {
  CHECK(cuInit(0));
  pthread_mutex_lock(&setting_up);
  if (!primaries[device]) {
    CUcontext handle;
    CHECK(cuDevicePrimaryCtxRetain(&handle, device));
    primaries[device] = new_context(handle);
  }
  pthread_mutex_unlock(&setting_up);
  use(primaries[device]);
}

static void be_ready(void) {
  if (!context) use_primary();
  if (!kernel)
    kernel = compile(name, "mov.u32 x, %tid.x; mov.u32 y, %ctaid.x; or.b32 x, x, y; setp.eq.u32 q, x, 0; @q red.add.u32 [a], 1;");
}

static void verify(Context *checked) {
  unsigned got;
  if (has_faulted) return;
  CHECK(cuCtxSetCurrent(checked->handle));
  CHECK(cuCtxSynchronize());
  CHECK(cuMemcpyDtoH(&got, checked->word, 4));
  if (got != checked->expected) fprintf(stderr, "scene: CORRUPTED: %u, not %u\n", got, checked->expected), _exit(1);
}

static void verify_all(void) {
  for (int i = 0; i < context_count; i++)
    if (contexts[i].handle) verify(&contexts[i]);
}

static int launch(unsigned warps, unsigned width) {
  be_ready();
  void *arguments[] = {&context->word};
  Launcher launcher = cuLaunchKernel;
  if (!strcmp(via, "ex")) {
    CUlaunchConfig config = {warps, 1, 1, width, 1, 1, 0, stream, NULL, 0};
    return cuLaunchKernelEx(&config, kernel, arguments, NULL);
  }
  if (!strcmp(via, "cooperative")) return cuLaunchCooperativeKernel(kernel, warps, 1, 1, width, 1, 1, 0, stream, arguments);
  if (!strcmp(via, "address")) CHECK(cuGetProcAddress("cuLaunchKernel", (void **)&launcher, CUDA_VERSION, 0, NULL));
  if (!strcmp(via, "per-thread")) launcher = (Launcher)dlsym(RTLD_DEFAULT, "cuLaunchKernel_ptsz");
  return launcher(kernel, warps, 1, 1, width, 1, 1, shared, stream, arguments, NULL);
}

static void lower_flag(void) {
  if (!flag) CHECK(cuMemAllocHost((void **)&flag, 4)), flag_owner = context;
  /* After a fault there may be none. */
  if (flag) *flag = 0;
}

static void forget_context(void) {
  if (flag_owner == context) flag = NULL;
  context->handle = NULL;
  context = NULL;
}

static void launch_waiter(const char *entry) {
  be_ready();
  CUstream own;
  CHECK(cuStreamCreate(&own, CU_STREAM_NON_BLOCKING));
  lower_flag();
  void *arguments[] = {&flag};
  CUfunction waiter = compile(entry, "again: ld.volatile.u32 x, [a]; setp.eq.u32 q, x, 0; @q bra again;");
  CHECK(cuLaunchKernel(waiter, 1, 1, 1, 32, 1, 1, 0, own, arguments, NULL));
}

static int act_on_gpu(const char *verb, const char *text, int number) {
  CUgraph captured;
  CUcontext handle;
  if (IS("k")) {
    CHECK(launch(number, 32));
    is_capturing ? nodes++ : context->expected++;
  } else if (IS("bad")) CHECK(!launch(1, 4096));
  else if (IS("name")) name = text, kernel = NULL;
  else if (IS("unload")) CHECK(cuCtxSynchronize()), CHECK(cuModuleUnload(module)), kernel = NULL;
  else if (IS("shared")) shared = number;
  else if (IS("via")) via = text;
  else if (IS("dev")) device = number - !strcmp(text, "rank"), use_primary();
  else if (IS("primary")) use_primary();
  else if (IS("ready")) be_ready();
  else if (IS("context")) {
    CHECK(cuInit(0));
    CHECK(cuCtxCreate(&handle, NULL, 0, device));
    use(new_context(handle));
  } else if (IS("reset")) {
    verify(context);
    CHECK(cuDevicePrimaryCtxReset(device));
    forget_context();
    primaries[device] = NULL;
  } else if (IS("destroy")) {
    CHECK(cuCtxDestroy(context->handle));
    forget_context();
  } else if (IS("fill") || IS("clear")) {
    be_ready();
    if (!context->scratch) CHECK(cuMemAlloc(&context->scratch, 1 << 18));
    CHECK(IS("fill") ? cuMemsetD32(context->scratch, 7, 1 << 16) : cuMemsetD8Async(context->scratch, 0, number, stream));
  } else if (IS("sync")) {
    int status = cuCtxSynchronize();
    if (atomic_exchange(&is_status_due, 0)) printf("sync %d\n", status);
    check(status, "cuCtxSynchronize()");
  } else if (IS("capture")) {
    be_ready();
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    is_capturing = 1, nodes = 0;
  } else if (IS("captured")) {
    CHECK(cuStreamEndCapture(stream, &captured));
    CHECK(cuGraphInstantiate(&graph, captured, 0));
    is_capturing = 0;
  } else if (IS("graph")) {
    CHECK(cuGraphLaunch(graph, stream));
    context->expected += nodes;
  } else if (IS("waiter")) launch_waiter(*text ? text : "waiter");
  else if (IS("release")) {
    if (flag) *flag = 1;
  } else if (IS("profile")) CHECK(number ? cuProfilerStart() : cuProfilerStop());
  else return 0;
  return 1;
}

static void await_release(void *word) {
  while (!*(volatile unsigned *)word) usleep(100);
}

static CUevent recorded(CUstream on, unsigned flags) {
  CUevent event = NULL;
  CHECK(cuEventCreate(&event, flags));
  CHECK(cuEventRecord(event, on));
  return event;
}

static void tock(void) {
  float milliseconds = 0;
  CUevent end = recorded(stream, CU_EVENT_DEFAULT);
  CHECK(cuEventSynchronize(end));
  CHECK(cuEventElapsedTime(&milliseconds, tick, end));
  CHECK(cuEventDestroy(end));
  printf("elapsed %.1f\n", milliseconds * 1000);
}

static void follow(CUstream leader) {
  CUevent event = recorded(leader, CU_EVENT_DISABLE_TIMING);
  CHECK(cuStreamWaitEvent(stream, event, 0));
  CHECK(cuEventDestroy(event));
}

static void launch_faulty(void) {
  CUdeviceptr nowhere = 0;
  void *arguments[] = {&nowhere};
  CUfunction faulty = compile("faulty", "mov.u32 x, 1; st.volatile.global.u32 [a], x;");
  has_faulted = is_status_due = 1;
  CHECK(cuLaunchKernel(faulty, 1, 1, 1, 32, 1, 1, 0, stream, arguments, NULL));
}

/* For calls that are newer than the headers. */
static void *looked_up(const char *call) {
  void *function = dlsym(RTLD_DEFAULT, call);
  check(!function, call);
  return function;
}

static int act_on_stream(const char *verb, const char *text) {
  unsigned word;
  if (IS("stream")) be_ready(), stream = stream_named(text);
  else if (IS("follow")) be_ready(), follow(stream_named(text));
  else if (IS("shut")) be_ready(), lower_flag(), CHECK(cuStreamWaitValue32(stream, (CUdeviceptr)flag, 1, CU_STREAM_WAIT_VALUE_GEQ));
  else if (IS("hostwait")) be_ready(), lower_flag(), CHECK(cuLaunchHostFunc(stream, await_release, (void *)flag));
  else if (IS("tick")) be_ready(), tick = recorded(stream, CU_EVENT_DEFAULT);
  else if (IS("tock")) tock();
  else if (IS("copy")) be_ready(), CHECK(cuMemcpyDtoH(&word, context->word, 4));
  else if (IS("fault")) be_ready(), launch_faulty();
  else if (IS("cig")) {
    be_ready();
    CHECK(((int (*)(CUstream, void *))looked_up("cuStreamBeginCaptureToCig"))(stream, NULL));
    is_capturing = 1, nodes_before_cig = nodes;
  } else if (IS("cigdone")) {
    CHECK(((int (*)(CUstream))looked_up("cuStreamEndCaptureToCig"))(stream));
    is_capturing = 0, nodes = nodes_before_cig;
  } else return 0;
  return 1;
}

static void start_measuring(const char *folder) {
  const char *names[] = {"BENCH_EVENTS", "NVCD_ENGINE", "NVCD_PER"};
  char *choices[5] = {0}, **next = choices;
  CHECK(asprintf(next++, "NVCD_OUTPUT=%s", folder) < 0);
  for (int i = 0; i < 3; i++)
    if (getenv(names[i])) CHECK(asprintf(next++, "%s=%s", names[i], getenv(names[i])) < 0);
  const char *fault = nvcd_start((const char *const *)choices);
  if (fault) printf("refused: %s\n", fault);
  while (next > choices) free(*--next);
}

static int mark(const char *verb, const char *text, int number) {
  static const char *qualities[] = {"exact", "estimated", "shared", "missing"};
  nvtxEventAttributes_t attributes = {.version = NVTX_VERSION, .size = sizeof attributes};
  nvtxPayloadData_t payload = {NVTX_PAYLOAD_ENTRY_TYPE_INT, sizeof number, &number};
  wchar_t wide[64];
  double value;
  if (IS("push")) nvtxRangePushA(or_null(text));
  else if (IS("pop")) nvtxRangePop();
  else if (IS("start")) started = nvtxRangeStartA(text);
  else if (IS("stop")) nvtxRangeEnd(started);
  else if (IS("wide")) mbstowcs(wide, text, 64), nvtxRangePushW(wide);
  else if (IS("domain")) {
    attributes.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    attributes.message.registered = nvtxDomainRegisterStringA(library(), text);
    nvtxDomainRangePushEx(library(), &attributes);
  } else if (IS("undomain")) nvtxDomainRangePop(library());
  else if (IS("payload-push")) nvtxRangePushPayload(nvtxDomainCreateA("library"), &payload, 1);
  else if (IS("payload-pop")) nvtxRangePopPayload(nvtxDomainCreateA("library"), &payload, 1);
  else if (IS("payload-start")) started = nvtxRangeStartPayload(nvtxDomainCreateA("library"), &payload, 1);
  else if (IS("payload-stop")) nvtxRangeEndPayload(nvtxDomainCreateA("library"), started, &payload, 1);
  else if (IS("begin")) nvcd_begin(or_null(text));
  else if (IS("end")) nvcd_end();
  else if (IS("flush")) nvcd_flush();
  else if (IS("measure")) start_measuring(text);
  else if (IS("measured")) nvcd_stop();
  else if (IS("read")) {
    nvcd_quality quality = nvcd_read(text, &value);
    printf("read %.0f %s\n", value, qualities[quality]);
  } else if (IS("lbegin")) libnvcd_begin(text);
  else if (IS("lend")) libnvcd_end();
  else if (IS("ltime")) libnvcd_time(number);
  else if (IS("lreport")) libnvcd_time_report();
  else return 0;
  return 1;
}

static void ignore_callback(void) {}

static void print_lines_about(const char *label) {
  char line[4096];
  FILE *file = fopen(strncmp(label, "lib", 3) ? "/proc/self/status" : "/proc/self/maps", "r");
  while (fgets(line, sizeof line, file))
    if (strstr(line, label)) fputs(line, stdout);
  fclose(file);
}

/* Each thread's name, after a space. */
static const char *thread_names(void) {
  static char names[4096];
  glob_t found;
  char thread[32];
  CHECK(glob("/proc/self/task/*/comm", 0, NULL, &found));
  *names = 0;
  for (size_t i = 0; i < found.gl_pathc && strlen(names) < sizeof names - 40; i++) {
    FILE *file = fopen(found.gl_pathv[i], "r");
    if (!file) continue;
    if (fscanf(file, "%31s", thread) == 1) strcat(strcat(names, " "), thread);
    fclose(file);
  }
  globfree(&found);
  return names;
}

/* A thread takes its name only once it runs, and on a busy machine it may end late. */
static void await_thread(const char *thread, int is_there) {
  for (int i = 0; i < 3000 && (strstr(thread_names(), thread) != NULL) != is_there; i++) usleep(10000);
}

static int act_on_process(const char *verb, const char *text, int number) {
  void *subscriber;
  struct timespec now;
  if (IS("sleep")) fflush(stdout), usleep(number * 1000);
  else if (IS("say")) puts(text), fflush(stdout);
  else if (IS("post")) posts[number] = 1;
  else if (IS("await")) while (!posts[number]) usleep(100);
  else if (IS("await-file")) while (access(text, F_OK)) usleep(1000);
  else if (IS("touch")) fclose(fopen(text, "w"));
  else if (IS("join")) while (thread_count) pthread_join(threads[--thread_count], NULL);
  else if (IS("exit")) exit(number);
  else if (IS("_exit")) _exit(number);
  else if (IS("raise")) raise(number);
  else if (IS("system")) CHECK(system(text));
  else if (IS("exec")) execl("/bin/sh", "sh", "-c", text, NULL);
  else if (IS("chdir")) CHECK(chdir(text));
  else if (IS("close")) close(number);
  else if (IS("file-limit")) setrlimit(RLIMIT_FSIZE, &(struct rlimit){number, number});
  else if (IS("threads")) printf("threads:%s\n", thread_names());
  else if (IS("await-thread")) await_thread(text, 1);
  else if (IS("await-no-thread")) await_thread(text, 0);
  else if (IS("show")) print_lines_about(text);
  else if (IS("clock")) clock_gettime(CLOCK_MONOTONIC, &now), printf("clock %ld.%09ld\n", now.tv_sec, now.tv_nsec);
  else if (IS("load")) CHECK(!dlopen(text, RTLD_LAZY | RTLD_GLOBAL));
  else if (IS("subscribe")) CHECK(((int (*)(void **, void (*)(void), void *))dlsym(RTLD_DEFAULT, "cuptiSubscribe"))(&subscriber, ignore_callback, NULL));
  else return 0;
  return 1;
}

static char **play(char **step);

static char **after_block(char **step) {
  for (int depth = 0; depth += !strcmp(*step, "(") - !strcmp(*step, ")"), depth;) step++;
  return step;
}

static void *play_thread(void *steps) { return play(steps); }
static void play_at_exit(void) { play(at_exit_steps); }

static void play_block(const char *verb, int number, char **body) {
  int status;
  if (IS("times")) while (number--) play(body);
  else if (IS("thread")) pthread_create(&threads[thread_count++], NULL, play_thread, body);
  else if (IS("atexit")) at_exit_steps = body, atexit(play_at_exit);
  else if (fflush(stdout), fork() == 0) play(body), exit(0);
  else CHECK(wait(&status) < 0 || status);
}

/* Up to the end of the block. */
static char **play(char **step) {
  for (; *step && strcmp(*step, ")"); step++) {
    char verb[16] = "";
    size_t length = strcspn(*step, "=");
    memcpy(verb, *step, length < sizeof verb ? length : 0);
    const char *text = *step + length + ((*step)[length] != 0);
    int number = !strcmp(text, "rank") ? atoi(getenv("OMPI_COMM_WORLD_RANK")) + 1 : atoi(text);
    if (step[1] && !strcmp(step[1], "(")) {
      play_block(verb, number, step + 2);
      step = after_block(step + 1);
    } else if (!act_on_gpu(verb, text, number) && !act_on_stream(verb, text) && !mark(verb, text, number) && !act_on_process(verb, text, number)) {
      fprintf(stderr, "scene: no step %s\n", *step);
      _exit(2);
    }
  }
  return step;
}

int main(int count, char **arguments) {
  (void)count;
  libnvcd_load();
  play(arguments + 1);
  verify_all();
  puts("scene: ok");
  return 0;
}
