/* Errors. A function that can fail returns NULL, or an error that the caller frees. */
#ifndef SONDE_ERROR_H
#define SONDE_ERROR_H

#define SONDE_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

struct sonde_error;

/* The place and the cause, without a final newline. Valid until the error is freed. */
SONDE_API const char *sonde_error_message(const struct sonde_error *error);

/* The errno value behind the error, or 0. */
SONDE_API int sonde_error_errno(const struct sonde_error *error);

/* Accepts NULL. */
SONDE_API void sonde_error_free(struct sonde_error *error);

#ifdef __cplusplus
}
#endif

#endif
