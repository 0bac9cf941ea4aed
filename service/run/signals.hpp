#pragma once

namespace penstock {

/// From now on SIGTERM and SIGINT ask for a stop and call `exit_soon(0)`, SIGHUP is noted, and a
/// closed pipe or a file at its size limit is an error of the write, not the end of the process.
/// A crash flushes the log first.
void catch_signals();

/// The signal that asked for a stop, or 0.
int stop_signal();

/// Whether a SIGHUP has come since the last call.
bool take_hangup();

/// The process ends with `status` 4.5 s after the first call, whatever is stuck by then. The
/// highest status given counts.
void exit_soon(int status);

/// Flushes the log and ends the process, with no destructors or exit handlers. After SIGTERM or
/// SIGINT, the deadline of `exit_soon` cuts the flush short.
[[noreturn]] void exit_after_log(int status);

}  // namespace penstock
