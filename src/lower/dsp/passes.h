// What lowering does for a Hexagon DSP alone.
#pragma once

#include "ir/stmt.h"
#include "target/hexagon.h"

namespace tw {

inline bool is_in_vtcm(const Buffer& buffer) { return buffer->scope.tag == ".vtcm"; }

/// Fits vectorised loops over flat buffers to HVX, which has only whole registers of integers and floats of
/// up to 32 bits, and no gather. A loop with an odd length gets idle lanes. One that would be taken apart
/// lane by lane becomes serial, and `notes` say why.
///
///   for i in T.vectorized(20): body   =>   for i in T.vectorized(32): if i < 20: body
Stmt fit_vector_loops(const Stmt& root, std::vector<std::string>& notes);

/// `l2fetch` takes a whole run, and only a few may wait at once. So gives the prefetch of a flat buffer the
/// extent by which its loop moves it, and makes one prefetch of a loop that does nothing else.
Stmt widen_prefetches(const Stmt& root);

/// "A (512 bytes), B (64 bytes)", for each allocation in VTCM whose size is constant.
std::string list_vtcm_buffers(const Stmt& root);

/// The most bytes of VTCM that flat buffers of constant size hold at once, on one thread.
int64_t vtcm_needed(const Stmt& root);

/// Whether `root` starts a copy that goes on after the call.
bool starts_dma(const Stmt& root);

/// Puts a check before each plain read of a flat buffer that a DMA writes, which fails if that is still going
/// on.
Stmt check_dma_reads(const Stmt& root);

}  // namespace tw
