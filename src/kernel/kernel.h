/* kernel: the running kernel, through its system calls and its pseudo file systems. */
#pragma once
