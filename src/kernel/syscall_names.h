/* The names of system calls, for a machine that need not be this one. */
#pragma once

#include "base/arch.h"
#include "base/text.h"

/* Empty if it is not known. */
struct span syscall_name(enum arch arch, u64 number);
