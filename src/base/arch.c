#include "base/arch.h"

#include <elf.h>
#include <fnmatch.h>

static const struct {
	const char *name, *uname_pattern;
	unsigned e_machine, word_size;
} arches[] = {
	[ARCH_UNKNOWN] = {"unknown", "", EM_NONE, 8},
	[ARCH_X86_64] = {"x86_64", "x86?64", EM_X86_64, 8},
	[ARCH_I386] = {"i386", "i[3-6]86", EM_386, 4},
	[ARCH_ARM64] = {"arm64", "a*r*64*", EM_AARCH64, 8},
	[ARCH_ARM] = {"arm", "arm*", EM_ARM, 4},
	[ARCH_RISCV64] = {"riscv64", "riscv64", EM_RISCV, 8},
	[ARCH_S390X] = {"s390x", "s390x", EM_S390, 8},
	[ARCH_PPC64] = {"ppc64", "ppc64*", EM_PPC64, 8},
};

enum arch arch_from_name(const char *name)
{
	for (enum arch arch = 0; arch < ARRAY_LEN(arches); arch++)
		if (!fnmatch(arches[arch].uname_pattern, name, 0))
			return arch;
	return ARCH_UNKNOWN;
}

enum arch arch_from_elf(unsigned e_machine)
{
	for (enum arch arch = 0; arch < ARRAY_LEN(arches); arch++)
		if (arches[arch].e_machine == e_machine)
			return arch;
	return ARCH_UNKNOWN;
}

const char *arch_name(enum arch arch)
{
	return arches[arch].name;
}

unsigned arch_word_size(enum arch arch)
{
	return arches[arch].word_size;
}
