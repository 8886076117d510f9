#include "profile/format/protobuf.h"

enum { WIRE_VARINT = 0, WIRE_64_BITS = 1, WIRE_BYTES = 2, WIRE_32_BITS = 5, WIRE_TYPE_BITS = 3 };

static bool read_payload(struct reader *message, unsigned wire_type, struct protobuf_field *out)
{
	uint64_t size;
	switch (wire_type) {
	case WIRE_VARINT:
		return read_uleb128(message, &out->value);
	case WIRE_64_BITS:
		return read_u64(message, &out->value);
	case WIRE_32_BITS:
		return read_bytes(message, sizeof(uint32_t), &out->value);
	case WIRE_BYTES:
		out->has_bytes = true;
		return read_uleb128(message, &size) && read_slice(message, size, &out->bytes);
	default:
		return false;
	}
}

bool protobuf_next(struct reader *message, struct protobuf_field *out)
{
	struct reader rest = *message;
	uint64_t tag;
	if (!read_uleb128(&rest, &tag))
		return false;
	*out = (struct protobuf_field){ .number = tag >> WIRE_TYPE_BITS };
	if (!out->number || !read_payload(&rest, tag & ((1 << WIRE_TYPE_BITS) - 1), out))
		return false;
	*message = rest;
	return true;
}

bool protobuf_read_numbers(struct reader message, uint64_t *values, size_t count)
{
	memset(values, 0, count * sizeof(*values));
	for (struct protobuf_field field; protobuf_next(&message, &field);) {
		if (field.number < count)
			values[field.number] = field.value;
	}
	return !reader_left(&message);
}

void protobuf_add_number(struct buf *out, unsigned number, uint64_t value)
{
	if (!value)
		return;
	buf_add_uleb128(out, number << WIRE_TYPE_BITS | WIRE_VARINT);
	buf_add_uleb128(out, value);
}

void protobuf_add_bytes(struct buf *out, unsigned number, const char *data, size_t size)
{
	buf_add_uleb128(out, number << WIRE_TYPE_BITS | WIRE_BYTES);
	buf_add_uleb128(out, size);
	buf_add(out, data, size);
}

void protobuf_add_message(struct buf *out, unsigned number, struct buf *message)
{
	protobuf_add_bytes(out, number, message->data, message->size);
	buf_resize(message, 0);
}
