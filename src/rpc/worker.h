#pragma once

#include "rpc/stream.h"

namespace tw::rpc {

/// Answers the requests of one session until its supervisor goes. The session's folder is the current one.
void work(Stream& supervisor);

}  // namespace tw::rpc
