#include "base/out_writer.h"

#include <pthread.h>

#include "base/file.h"

struct out_writer {
	int fd, errnum;
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t has_changed;
	bool is_stopping;
	char *data;
	size_t size, capacity; /* while `size` is not 0, the thread owns the buffer */
};

static void *write_buffers(void *argument)
{
	struct out_writer *writer = argument;

	pthread_mutex_lock(&writer->lock);
	while (writer->size || !writer->is_stopping) {
		if (!writer->size) {
			pthread_cond_wait(&writer->has_changed, &writer->lock);
			continue;
		}
		pthread_mutex_unlock(&writer->lock);

		int errnum = write_fully(writer->fd, writer->data, writer->size);

		pthread_mutex_lock(&writer->lock);
		writer->errnum = writer->errnum ?: errnum;
		writer->size = 0;
		pthread_cond_signal(&writer->has_changed);
	}
	pthread_mutex_unlock(&writer->lock);
	return NULL;
}

struct out_writer *out_writer_create(int fd)
{
	AUTO_FREE struct out_writer *writer = malloc(sizeof(*writer));

	if (!writer)
		return NULL;
	*writer = (struct out_writer){.fd = fd,
				      .lock = PTHREAD_MUTEX_INITIALIZER,
				      .has_changed = PTHREAD_COND_INITIALIZER};
	return pthread_create(&writer->thread, NULL, write_buffers, writer) ? NULL : TAKE(writer);
}

int out_writer_wait(struct out_writer *writer)
{
	pthread_mutex_lock(&writer->lock);
	while (writer->size)
		pthread_cond_wait(&writer->has_changed, &writer->lock);
	pthread_mutex_unlock(&writer->lock);
	return writer->errnum;
}

void out_writer_swap(struct out_writer *writer, struct out *out)
{
	struct out full = *out;

	out->errnum = out_writer_wait(writer);
	if (out->errnum)
		return;
	pthread_mutex_lock(&writer->lock);
	out->data = writer->data;
	out->capacity = writer->capacity;
	writer->data = full.data;
	writer->capacity = full.capacity;
	writer->size = full.size;
	pthread_cond_signal(&writer->has_changed);
	pthread_mutex_unlock(&writer->lock);
}

void out_writer_destroy(struct out_writer *writer)
{
	if (!writer)
		return;
	pthread_mutex_lock(&writer->lock);
	writer->is_stopping = true;
	pthread_cond_signal(&writer->has_changed);
	pthread_mutex_unlock(&writer->lock);
	pthread_join(writer->thread, NULL);
	free(writer->data);
	free(writer);
}
