#include "object/capstone.h"

/*
 * Capstone's core names two functions of every architecture. Defining those that sonde never opens
 * keeps their tables, which are most of the library, out of the program.
 */
#define LEAVE_OUT(arch)                                                                         \
	cs_err arch##_global_init(void *handle);                                                \
	cs_err arch##_option(void *handle, cs_opt_type type, size_t value);                     \
	cs_err arch##_global_init(UNUSED void *handle)                                          \
	{                                                                                       \
		return CS_ERR_ARCH;                                                             \
	}                                                                                       \
	cs_err arch##_option(UNUSED void *handle, UNUSED cs_opt_type type, UNUSED size_t value) \
	{                                                                                       \
		return CS_ERR_ARCH;                                                             \
	}

/* The tables of both x86 and arm64 would take a static sonde over 5 MB, so it has its own kind's.
 */
#if defined(__x86_64__) || defined(__i386__)
LEAVE_OUT(AArch64)
#else
LEAVE_OUT(X86)
#endif
LEAVE_OUT(ARM)
LEAVE_OUT(EVM)
LEAVE_OUT(M680X)
LEAVE_OUT(M68K)
LEAVE_OUT(Mips)
LEAVE_OUT(PPC)
LEAVE_OUT(Sparc)
LEAVE_OUT(SystemZ)
LEAVE_OUT(TMS320C64x)
LEAVE_OUT(XCore)

struct sonde_error *capstone_load(struct capstone *capstone)
{
	*capstone = (struct capstone){
		.open = cs_open,
		.close = cs_close,
		.option = cs_option,
		.malloc = cs_malloc,
		.free = cs_free,
		.disasm_iter = cs_disasm_iter,
	};
	return NULL;
}
