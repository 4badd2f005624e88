#pragma once

#include "config/file/keys.h"

/* Reads a rule's list "buffers". */
KEY_READER(read_buffers);
