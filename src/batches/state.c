/* The states from which epochs start. */
#include "batches/handle.h"
#include "core/integer.h"

colxchg_status colxchg_batches_state(const colxchg_batches *batches, int64_t epoch,
                                     colxchg_batch_state *out, colxchg_error *error) {
  REQUIRE(error, batches);
  REQUIRE(error, out);
  TRY(batches_check_range("epoch", epoch, 0, INT64_MAX - 1, error));
  const struct order *order = &batches->order;
  const colxchg_batch_options *options = &order->options;
  *out = (colxchg_batch_state){COLXCHG_BATCH_STATE_VERSION,
                               epoch,
                               0,
                               order->window_rows,
                               order->rows,
                               (int64_t)batches->block_digest,
                               options->batch_size,
                               options->shuffle,
                               options->drop_last,
                               options->world_size,
                               options->memory,
                               options->seed};
  return COLXCHG_OK;
}

static colxchg_status check_same(const char *name, int64_t saved, int64_t own,
                                 colxchg_error *error) {
  if (saved == own) return COLXCHG_OK;
  return FAIL(error, COLXCHG_INVALID,
              "the state has %s %" PRId64 ", and these batches %" PRId64
              "; resume with the same source and arguments, or start a new epoch",
              name, saved, own);
}

colxchg_status colxchg_batches_check_state(const colxchg_batches *batches,
                                           const colxchg_batch_state *state, colxchg_error *error) {
  REQUIRE(error, state);
  if (state->version != COLXCHG_BATCH_STATE_VERSION)
    return FAIL(error, COLXCHG_UNSUPPORTED,
                "the state has version %" PRId64 ", which colxchg %s does not know; upgrade it",
                state->version, colxchg_version_string());
  colxchg_batch_state own;
  TRY(colxchg_batches_state(batches, state->epoch, &own, error));
  TRY(check_same("rows", state->rows, own.rows, error));
  TRY(check_same("batch_size", state->batch_size, own.batch_size, error));
  TRY(check_same("shuffle", state->shuffle, own.shuffle, error));
  TRY(check_same("drop_last", state->drop_last, own.drop_last, error));
  TRY(check_same("world_size", state->world_size, own.world_size, error));
  const bool is_known = own.rows != UNKNOWN;
  TRY(batches_check_range("the state's batch", state->batch, 0,
                          !state->window_rows ? 0
                          : is_known          ? batches->order.steps
                                              : SIZE_LIMIT / own.batch_size,
                          error));
  TRY(batches_check_range("the state's window_rows", state->window_rows,
                          is_known ? COLXCHG_RESIDENT : 0, SIZE_LIMIT, error));
  /* Only windows tell a table from the blocks that hold its rows. */
  const bool has_blocks = (state->block_digest && own.block_digest) ||
                          (own.shuffle && state->window_rows != COLXCHG_RESIDENT);
  if (has_blocks && state->block_digest != own.block_digest)
    return FAIL(error, COLXCHG_INVALID,
                "the state is of a source with other blocks, such as other files, or the same in "
                "another order; resume with the same source, or start a new epoch");
  if (!own.shuffle) return COLXCHG_OK;
  TRY(check_same("seed", (int64_t)state->seed, (int64_t)own.seed, error));
  const bool fits = state->memory <= own.memory || !state->window_rows ||
                    (uint64_t)state->window_rows <= (uint64_t)own.window_rows;
  return fits ? COLXCHG_OK : check_same("memory", state->memory, own.memory, error);
}
