#include "profile/format/input.h"

#include <errno.h>
#include <zlib.h>

#include "base/text.h"
#include "base/utf16.h"

enum {
	BLOCK_SIZE = 128 * 1024, /* Small enough to be parsed while it is still in the cache. */
	GZIP_WRAPPER = 16,
	MOST_LAYERS = 4,
};

/* One step of decoding: it makes its window from the window of the layer before it. */
struct layer {
	struct buf window;
	size_t at;
	bool ended;
	/* Adds to the window, or sets `ended`, or at least uses up some of its source. */
	struct error *(*produce)(struct input *input, struct layer *layer);
};

struct input {
	int fd;
	struct layer layers[MOST_LAYERS];
	struct layer *top;

	z_stream gzip;
	bool inside_member;
	uint64_t packed_size;
	uint64_t unpacked_size;
};

static size_t unread_size(const struct layer *layer)
{
	return layer->window.size - layer->at;
}

static char *unread(struct layer *layer)
{
	return buf_reserve(&layer->window, 0) - unread_size(layer);
}

/* Produces until `size` bytes are unread, or there are no more. */
static struct error *fill(struct input *input, struct layer *layer, size_t size)
{
	size_t kept = unread_size(layer);
	if (kept < size && layer->at) {
		memmove(layer->window.data, unread(layer), kept);
		buf_resize(&layer->window, kept);
		layer->at = 0;
	}
	while (unread_size(layer) < size && !layer->ended)
		TRY(layer->produce(input, layer));
	return NULL;
}

static struct error *produce_raw(struct input *input, struct layer *layer)
{
	ssize_t got = read(input->fd, buf_reserve(&layer->window, BLOCK_SIZE), BLOCK_SIZE);
	if (got < 0)
		return errno == EINTR ? NULL : error_errno(errno, "failed to read");
	buf_resize(&layer->window, layer->window.size + got);
	layer->ended = got == 0;
	return NULL;
}

static bool starts_with(struct layer *layer, const char *magic)
{
	return text_starts_with(unread(layer), magic);
}

static struct error *produce_gunzipped(struct input *input, struct layer *layer)
{
	struct layer *source = layer - 1;
	z_stream *gzip = &input->gzip;
	TRY(fill(input, source, 1));
	if (!input->inside_member) {
		/* Files may be joined, or padded with zeros. */
		for (; unread_size(source) && !*unread(source); source->at++)
			;
		layer->ended = source->ended && !unread_size(source);
		if (!unread_size(source))
			return NULL;
		inflateReset(gzip);
	}
	gzip->next_in = (Bytef *)unread(source);
	gzip->avail_in = unread_size(source);
	gzip->next_out = (Bytef *)buf_reserve(&layer->window, BLOCK_SIZE);
	gzip->avail_out = BLOCK_SIZE;
	int status = inflate(gzip, Z_NO_FLUSH);
	input->packed_size += unread_size(source) - gzip->avail_in;
	input->unpacked_size += BLOCK_SIZE - gzip->avail_out;
	source->at = source->window.size - gzip->avail_in;
	buf_resize(&layer->window, layer->window.size + BLOCK_SIZE - gzip->avail_out);
	input->inside_member = status != Z_STREAM_END;

	if (status == Z_BUF_ERROR)
		return error_hint(error_new("the gzip data is cut short"),
				  "To use what there is, pipe it through zcat.");
	if (status != Z_OK && status != Z_STREAM_END)
		return error_new("the gzip data is damaged: %s", gzip->msg ? gzip->msg : zError(status));
	if (input->unpacked_size > INPUT_FREE_BYTES && input->unpacked_size / INPUT_MOST_GROWTH > input->packed_size)
		return error_hint(error_new("the gzip data grows more than the limit of %d times", INPUT_MOST_GROWTH),
				  "If you trust it, pipe it through zcat.");
	return NULL;
}

static struct error *produce_from_utf16(struct input *input, struct layer *layer)
{
	struct layer *source = layer - 1;
	TRY(fill(input, source, INPUT_LARGEST_UTF16 + 1));
	if (unread_size(source) > INPUT_LARGEST_UTF16)
		return error_hint(
			error_new("UTF-16 text is larger than the limit of %d GiB", INPUT_LARGEST_UTF16 >> 30),
			"Pipe it through `iconv -f UTF-16 -t UTF-8`.");
	layer->window = source->window;
	source->window = (struct buf){ 0 };
	layer->ended = true;
	return utf16_decode(&layer->window);
}

static struct error *produce_with_newlines(struct input *input, struct layer *layer)
{
	struct layer *source = layer - 1;
	TRY(fill(input, source, 1));
	layer->ended = !unread_size(source);
	size_t start = layer->window.size;
	buf_add(&layer->window, unread(source), unread_size(source));
	source->at = source->window.size;
	for (size_t i = start; i < layer->window.size; i++) {
		if (layer->window.data[i] == '\r')
			layer->window.data[i] = '\n';
	}
	return NULL;
}

static struct error *add_layer(struct input *input, struct error *(*produce)(struct input *, struct layer *))
{
	(++input->top)->produce = produce;
	return fill(input, input->top, INPUT_HEAD_SIZE);
}

static bool has_only_carriage_returns(struct layer *layer)
{
	const char *text = unread(layer);
	size_t size = unread_size(layer);
	return memchr(text, '\r', size) && !memchr(text, '\n', size) && !memchr(text, '\0', size);
}

static struct error *choose_layers(struct input *input)
{
	TRY(fill(input, input->top, INPUT_HEAD_SIZE));
	if (starts_with(input->top, "\x1f\x8b")) {
		if (inflateInit2(&input->gzip, MAX_WBITS + GZIP_WRAPPER) != Z_OK)
			abort(); /* Out of memory. */
		TRY(add_layer(input, produce_gunzipped));
	}
	if (utf16_is_marked(unread(input->top), unread_size(input->top)))
		TRY(add_layer(input, produce_from_utf16));
	if (starts_with(input->top, "\xef\xbb\xbf"))
		input->top->at += 3;
	return has_only_carriage_returns(input->top) ? add_layer(input, produce_with_newlines) : NULL;
}

struct error *input_open(int fd, struct input **out)
{
	AUTO(input_close) struct input *input = NEW(struct input);
	input->fd = fd;
	input->top = input->layers;
	input->top->produce = produce_raw;
	TRY(choose_layers(input));
	*out = TAKE(input);
	return NULL;
}

void input_close(struct input **input)
{
	if (!*input)
		return;
	for (size_t i = 0; i < MOST_LAYERS; i++)
		buf_deinit(&(*input)->layers[i].window);
	inflateEnd(&(*input)->gzip);
	free(TAKE(*input));
}

/* Fills until a line ends at or after the offset `from`, or the input ends, or the line is too long. */
static struct error *find_line_end(struct input *input, size_t from, char **newline)
{
	struct layer *top = input->top;
	for (size_t searched = from;; searched = unread_size(top)) {
		TRY(fill(input, top, searched + 1));
		*newline = searched < unread_size(top)
				   ? memchr(unread(top) + searched, '\n', unread_size(top) - searched)
				   : NULL;
		if (*newline || top->ended || unread_size(top) > from + INPUT_LONGEST_LINE)
			return NULL;
	}
}

struct error *input_peek(struct input *input, struct buf *head)
{
	char *newline;
	TRY(find_line_end(input, INPUT_HEAD_SIZE, &newline));
	const char *start = unread(input->top);
	buf_add(head, start, newline ? (size_t)(newline + 1 - start) : unread_size(input->top));
	return NULL;
}

static struct span take(struct layer *layer, size_t size)
{
	struct span span = { unread(layer), size };
	layer->at += size;
	return span;
}

struct error *input_bytes(struct input *input, struct span *out)
{
	TRY(fill(input, input->top, 1));
	*out = take(input->top, unread_size(input->top));
	return NULL;
}

struct error *input_lines(struct input *input, struct span *out)
{
	struct layer *top = input->top;
	char *newline;
	TRY(find_line_end(input, 0, &newline));
	if ((newline ? (size_t)(newline - unread(top)) : unread_size(top)) > INPUT_LONGEST_LINE) {
		struct error *error =
			error_new("the line is longer than the limit of %d MiB", INPUT_LONGEST_LINE >> 20);
		error->code = E2BIG;
		return error;
	}
	if (!newline && unread_size(top))
		buf_putc(&top->window, '\n');
	const char *text = unread(top);
	size_t size = unread_size(top);
	while (size && text[size - 1] != '\n')
		size--;
	*out = take(top, size);
	return NULL;
}

struct error *input_take_lines(struct input *input, struct buf *memory, struct span *out)
{
	struct layer *top = input->top;
	TRY(input_lines(input, out));
	struct buf spare = *memory;
	buf_add(&spare, unread(top), unread_size(top));
	*memory = top->window;
	top->window = spare;
	top->at = 0;
	return NULL;
}
