/* For sources written against libnvcd. New code should use nvcd.h.
 *
 * Put `LIBNVCD_STORE_FUNCTION_POINTERS_HERE;` in one file, call libnvcd_load() once, and link with
 * -ldl. The calls reach libnvcd_hook.so if it is preloaded, and otherwise do nothing. */
#ifndef LIBNVCD_H
#define LIBNVCD_H

#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef void (*libnvcd_begin_fn_t)(const char *name);
typedef void (*libnvcd_end_fn_t)(void);
typedef void (*libnvcd_time_fn_t)(uint32_t flags);
typedef void (*libnvcd_time_report_fn_t)(void);

extern libnvcd_begin_fn_t libnvcd_begin;
extern libnvcd_end_fn_t libnvcd_end;
extern libnvcd_time_fn_t libnvcd_time;
extern libnvcd_time_report_fn_t libnvcd_time_report;

#ifdef __cplusplus
}
#endif

#define LIBNVCD_STORE_FUNCTION_POINTERS_HERE \
  libnvcd_begin_fn_t libnvcd_begin = 0;      \
  libnvcd_end_fn_t libnvcd_end = 0;          \
  libnvcd_time_fn_t libnvcd_time = 0;        \
  libnvcd_time_report_fn_t libnvcd_time_report = 0

/* What libnvcd_time() times. A run is one pass of a kernel. */
#define NVCD_TIMEFLAGS_NONE 0u
#define NVCD_TIMEFLAGS_RUN 1u
#define NVCD_TIMEFLAGS_KERNEL 2u
#define NVCD_TIMEFLAGS_REGION 4u

#define NVCD_TIMESPEC_000 0u
#define NVCD_TIMESPEC_00R 1u
#define NVCD_TIMESPEC_0K0 2u
#define NVCD_TIMESPEC_0KR 3u
#define NVCD_TIMESPEC_R00 4u
#define NVCD_TIMESPEC_R0R 5u
#define NVCD_TIMESPEC_RK0 6u
#define NVCD_TIMESPEC_RKR 7u

static inline const char *libnvcd_time_str(uint32_t flags) {
  static const char *const names[] = {
      "NVCD_TIMESPEC_000", "NVCD_TIMESPEC_00R", "NVCD_TIMESPEC_0K0", "NVCD_TIMESPEC_0KR",
      "NVCD_TIMESPEC_R00", "NVCD_TIMESPEC_R0R", "NVCD_TIMESPEC_RK0", "NVCD_TIMESPEC_RKR"};
  return names[flags & NVCD_TIMESPEC_RKR];
}

static inline void libnvcd_ignore_name_(const char *name) { (void)name; }
static inline void libnvcd_ignore_flags_(uint32_t flags) { (void)flags; }
static inline void libnvcd_ignore_(void) {}

static inline void libnvcd_find_(const char *name, void *pointer) {
  /* RTLD_NEXT, which <dlfcn.h> hides without _GNU_SOURCE. */
  void *function = dlsym((void *)-1L, name);
  if (function) memcpy(pointer, &function, sizeof function);
}

static inline void libnvcd_load(void) {
  libnvcd_begin = libnvcd_ignore_name_;
  libnvcd_end = libnvcd_ignore_;
  libnvcd_time = libnvcd_ignore_flags_;
  libnvcd_time_report = libnvcd_ignore_;
  libnvcd_find_("libnvcd_begin", &libnvcd_begin);
  libnvcd_find_("libnvcd_end", &libnvcd_end);
  libnvcd_find_("libnvcd_time", &libnvcd_time);
  libnvcd_find_("libnvcd_time_report", &libnvcd_time_report);
}

#endif
