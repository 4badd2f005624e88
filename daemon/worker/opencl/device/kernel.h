/* Device code: comes before a user's kernel, which on OpenCL is its own entry point. */
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#include <OpenNetK/Kernel.h>

#define GPUCAP_ENTRY(function)
