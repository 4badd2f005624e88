/* What the CUDA back end and its steps agree on. Both include this. */
#ifndef GPUCAP_DEVICE_SHAPES_H
#define GPUCAP_DEVICE_SHAPES_H

#define WARP 32
/* In a thread block of a list's step: few, so that a batch of a few blocks still fills the GPU. */
#define LIST_THREADS 128

#endif
