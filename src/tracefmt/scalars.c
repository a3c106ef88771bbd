#include "tracefmt/scalars.h"

enum {
	LONG = 0 /* as wide as the kernel's long */
};

static const struct {
	const char *names;
	u8 size;
	bool is_signed;
} typedefs[] = {
	{"u8 uint8_t u_char u_int8_t", 1, false},
	{"s8 int8_t", 1, true},
	{"u16 le16 be16 sum16 uint16_t ushort umode_t", 2, false},
	{"s16 int16_t", 2, true},
	{"u32 le32 be32 uint32_t uint dev_t gfp_t fmode_t uid_t gid_t", 4, false},
	{"s32 int32_t pid_t clockid_t", 4, true},
	{"u64 le64 be64 uint64_t sector_t", 8, false},
	{"s64 int64_t loff_t ktime_t time64_t", 8, true},
	{"size_t uintptr_t ulong pgoff_t", LONG, false},
	{"ssize_t ptrdiff_t", LONG, true},
};

static bool is_among(struct span word, const char *words)
{
	struct span rest = span_of(words), other;

	while (span_next(&rest, ' ', &other)) {
		if (other.length == word.length && !memcmp(other.text, word.text, word.length))
			return true;
	}
	return false;
}

bool is_type_qualifier(struct span word)
{
	return is_among(word, "const volatile restrict __user __rcu __iomem __force __percpu");
}

static bool from_typedef(struct trace_abi abi, struct span word, struct scalar *scalar)
{
	if (is_among(word, "bool _Bool")) {
		*scalar = (struct scalar){.size = 1, .is_bool = true};
		return true;
	}
	while (word.length && word.text[0] == '_')
		word.text++, word.length--;
	for (size_t i = 0; i < ARRAY_LEN(typedefs); i++) {
		if (is_among(word, typedefs[i].names)) {
			*scalar = (struct scalar){.size = typedefs[i].size ?: abi.long_size,
						  .is_signed = typedefs[i].is_signed};
			return true;
		}
	}
	return false;
}

bool scalar_from_name(struct trace_abi abi, struct span name, struct scalar *scalar)
{
	bool has_sign = false, has_type = false;
	unsigned longs = 0;
	struct span word;

	*scalar = (struct scalar){.size = sizeof(s32), .is_signed = true};
	while (span_next(&name, ' ', &word)) {
		if (!word.length || is_type_qualifier(word))
			continue;
		has_type = true;
		if (is_among(word, "signed __signed__ unsigned")) {
			has_sign = true;
			scalar->is_signed = word.text[0] != 'u';
		} else if (span_is(word, "long")) {
			scalar->size = longs++ ? sizeof(s64) : abi.long_size;
		} else if (span_is(word, "short")) {
			scalar->size = sizeof(s16);
		} else if (span_is(word, "char")) {
			scalar->size = 1;
			scalar->is_char = true;
		} else if (!span_is(word, "int") && !from_typedef(abi, word, scalar)) {
			return false;
		}
	}
	scalar->is_char &= !has_sign;
	return has_type;
}
