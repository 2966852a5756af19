/* Orders a work against the current streams of the producers whose memory it uses. */
#pragma once

#include "device/work.h"

/* Makes the work's stream wait for the producer's, and notes that for producers_follow. */
colxchg_status producer_precede(struct work *work, const colxchg_producer *producer);
/* Makes the streams that were noted wait for the work's `event`. */
colxchg_status producers_follow(struct work *work, struct event *event);
colxchg_status producer_warn_of_write(struct work *work, const colxchg_producer *producer);
