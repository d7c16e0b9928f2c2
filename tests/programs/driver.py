"""Launches kernels through the driver API, so that one script serves the fake and a GPU."""

from ctypes import CDLL, byref, c_void_p
from functools import cache

PTX = b".version 6.0\n.target sm_52\n.address_size 64\n.visible .entry idle() { ret; }"


def check(status):
    assert status == 0, status


@cache
def ready():
    cuda, context, module, kernel = CDLL("libcuda.so.1"), c_void_p(), c_void_p(), c_void_p()
    check(cuda.cuInit(0))
    check(cuda.cuDevicePrimaryCtxRetain(byref(context), 0))
    check(cuda.cuCtxSetCurrent(context))
    check(cuda.cuModuleLoadData(byref(module), PTX))
    check(cuda.cuModuleGetFunction(byref(kernel), module, b"idle"))
    return cuda, kernel


def launch(warps):
    cuda, kernel = ready()
    check(cuda.cuLaunchKernel(kernel, warps, 1, 1, 32, 1, 1, 0, None, None, None))
