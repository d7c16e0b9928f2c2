#include <cuda.h>
#include <cupti.h>
#include <cupti_events.h>
#include <cupti_metrics.h>
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>
#include <cupti_sass_metrics.h>
#include <cupti_pcsampling.h>

/* Drivers before CUDA 11.4 have only this form, whose name the header gives to the newer one. */
#undef cuDeviceGetUuid
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice dev);
/* Likewise before CUDA 11.0. */
#undef cuDevicePrimaryCtxRelease
CUresult cuDevicePrimaryCtxRelease(CUdevice dev);
/* The header declares this only for a program that is built for per-thread default streams. */
CUresult cuGraphLaunch_ptsz(CUgraphExec hGraphExec, CUstream hStream);
