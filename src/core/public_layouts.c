/* The layouts of the public structs, on which compiled programs rely. None has implicit padding,
 * and those that start with their size may grow at the end. */
#include <stddef.h>

#include <colxchg/colxchg.h>
#include <colxchg/lookup.h>
#include <colxchg/results.h>

#define SIZE(type, bytes) _Static_assert(sizeof(type) == (bytes), "the size of " #type)
#define AT(type, field, byte) _Static_assert(offsetof(type, field) == (byte), #type "." #field)

SIZE(colxchg_error, 1024);
SIZE(colxchg_explanation, 1024);
AT(colxchg_explanation, message, 4);
SIZE(colxchg_device, 8);
AT(colxchg_device, id, 4);
SIZE(colxchg_dtype, 4);
AT(colxchg_dtype, bits, 1);
AT(colxchg_dtype, lanes, 2);

SIZE(colxchg_view, 48);
AT(colxchg_view, device, 8);
AT(colxchg_view, ndim, 16);
AT(colxchg_view, dtype, 20);
AT(colxchg_view, shape, 24);
AT(colxchg_view, strides, 32);
AT(colxchg_view, byte_offset, 40);

SIZE(colxchg_allocator, 24);
AT(colxchg_allocator, allocate, 8);
AT(colxchg_allocator, free, 16);

SIZE(colxchg_scalar, 32);
AT(colxchg_scalar, size, 4);
AT(colxchg_scalar, integer, 8);
AT(colxchg_scalar, real, 16);
AT(colxchg_scalar, bytes, 24);

SIZE(colxchg_producer, 32);
AT(colxchg_producer, current_stream, 8);
AT(colxchg_producer, will_write, 16);
AT(colxchg_producer, release, 24);

SIZE(colxchg_interrupt, 16);
AT(colxchg_interrupt, is_requested, 8);

SIZE(colxchg_options, 56);
AT(colxchg_options, copy, 4);
AT(colxchg_options, device, 8);
AT(colxchg_options, flags, 16);
AT(colxchg_options, stream, 24);
AT(colxchg_options, allocator, 32);
AT(colxchg_options, fill, 40);
AT(colxchg_options, producer, 48);

SIZE(colxchg_matrix_field, 32);
AT(colxchg_matrix_field, fill, 8);
AT(colxchg_matrix_field, categories, 16);
AT(colxchg_matrix_field, reserved, 24);

SIZE(colxchg_matrix_options, 48);
AT(colxchg_matrix_options, dtype, 4);
AT(colxchg_matrix_options, order, 8);
AT(colxchg_matrix_options, allow, 12);
AT(colxchg_matrix_options, field_count, 16);
AT(colxchg_matrix_options, fields, 24);
AT(colxchg_matrix_options, into, 32);
AT(colxchg_matrix_options, flags, 40);

SIZE(colxchg_cast_options, 40);
AT(colxchg_cast_options, allow, 4);
AT(colxchg_cast_options, offset, 8);
AT(colxchg_cast_options, scale, 16);
AT(colxchg_cast_options, offsets, 24);
AT(colxchg_cast_options, scales, 32);

SIZE(colxchg_table_options, 40);
AT(colxchg_table_options, nan_is_null, 4);
AT(colxchg_table_options, name_count, 8);
AT(colxchg_table_options, names, 16);
AT(colxchg_table_options, mask, 24);
AT(colxchg_table_options, dtype, 32);
AT(colxchg_table_options, allow, 36);

SIZE(colxchg_padded_options, 72);
AT(colxchg_padded_options, side, 4);
AT(colxchg_padded_options, truncate, 8);
AT(colxchg_padded_options, has_width, 12);
AT(colxchg_padded_options, width, 16);
AT(colxchg_padded_options, max_width, 24);
AT(colxchg_padded_options, multiple_of, 32);
AT(colxchg_padded_options, field_count, 40);
AT(colxchg_padded_options, fields, 48);
AT(colxchg_padded_options, mask_into, 56);
AT(colxchg_padded_options, mask_dtype, 64);

SIZE(colxchg_list_field, 48);
AT(colxchg_list_field, dtype, 8);
AT(colxchg_list_field, allow, 12);
AT(colxchg_list_field, fill, 16);
AT(colxchg_list_field, categories, 24);
AT(colxchg_list_field, into, 32);

SIZE(colxchg_jagged_options, 32);
AT(colxchg_jagged_options, type, 4);
AT(colxchg_jagged_options, offsets, 8);
AT(colxchg_jagged_options, lengths, 16);
AT(colxchg_jagged_options, mask, 24);

/* Any change here needs a new COLXCHG_LOOKUP_VERSION. */
SIZE(colxchg_node, 64);
AT(colxchg_node, values, 8);
AT(colxchg_node, extra, 16);
AT(colxchg_node, first_bit, 24);
AT(colxchg_node, length, 32);
AT(colxchg_node, limit, 40);
AT(colxchg_node, width, 48);
AT(colxchg_node, child, 52);
AT(colxchg_node, child_count, 56);
AT(colxchg_node, kind, 60);
AT(colxchg_node, nullable, 62);
AT(colxchg_node_table, node_count, 8);
AT(colxchg_node_table, root, 16);

SIZE(colxchg_result_node, 40);
AT(colxchg_result_node, values, 8);
AT(colxchg_result_node, length, 16);
AT(colxchg_result_node, width, 24);
AT(colxchg_result_node, size, 28);
AT(colxchg_result_node, level, 32);
AT(colxchg_result_node, kind, 36);
AT(colxchg_result_node, nullable, 38);
AT(colxchg_result_table, level_count, 8);
AT(colxchg_result_table, is_counting, 16);
AT(colxchg_result_table, totals, 24);
AT(colxchg_result_table, root, 32);

SIZE(struct ArrowSchema, 72);
SIZE(struct ArrowArray, 80);
SIZE(struct ArrowDeviceArray, 128);
AT(struct ArrowDeviceArray, sync_event, 96);
SIZE(struct ArrowArrayStream, 40);
SIZE(struct ArrowDeviceArrayStream, 48);

SIZE(colxchg_input, 72);
AT(colxchg_input, fill, 16);
AT(colxchg_input, offset, 32);
AT(colxchg_input, categories, 48);

SIZE(colxchg_output, 72);
AT(colxchg_output, dtype, 16);
AT(colxchg_output, input_count, 24);
AT(colxchg_output, time_unit, 40);
AT(colxchg_output, channel_count, 56);
AT(colxchg_output, padded, 64);

SIZE(colxchg_output_info, 56);
AT(colxchg_output_info, shape, 24);
SIZE(colxchg_input_info, 64);
AT(colxchg_input_info, offsets, 40);

SIZE(colxchg_source, 72);
AT(colxchg_source, table, 8);
AT(colxchg_source, open, 24);
AT(colxchg_source, sample, 56);

SIZE(colxchg_batch_options, 48);
AT(colxchg_batch_options, batch_size, 8);
AT(colxchg_batch_options, rank, 28);
AT(colxchg_batch_options, memory, 40);

SIZE(colxchg_batch_state, 96);
