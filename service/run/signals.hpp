#pragma once

namespace penstock {

/// From now on SIGTERM and SIGINT ask for a stop and call `exit_soon(0)`, SIGHUP is noted, and a
/// closed pipe or a file at its size limit is an error of the write, not the end of the process.
void catch_signals();

/// The signal that asked for a stop, or 0.
int stop_signal();

/// Whether a SIGHUP has come since the last call.
bool take_hangup();

/// The process ends with `status` 4.5 s after the first call, whatever is stuck by then. The
/// highest status given counts.
void exit_soon(int status);

}  // namespace penstock
