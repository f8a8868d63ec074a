/-! Declarations of the C functions in `posix.c` and `confine.c`. -/
namespace Checker.Posix

abbrev Descriptor := UInt32
abbrev ProcessId := UInt32

/-- Threads do not survive this, so call `stopThreads` first. -/
@[extern "potluck_fork"] opaque fork : IO ProcessId
/-- The exit code, or 256 plus the signal that ended the process. -/
@[extern "potluck_wait"] opaque wait (child : ProcessId) : IO UInt32
@[extern "potluck_exit"] opaque exit : IO Unit
@[extern "potluck_socket_pair"] opaque socketPair : IO (Descriptor × Descriptor)
@[extern "potluck_close"] opaque close (fd : Descriptor) : IO Unit
/-- Returns fewer than `count` bytes only when the other end has closed. -/
@[extern "potluck_read"] opaque read (fd : Descriptor) (count : USize) : IO ByteArray
@[extern "potluck_write"] opaque write (fd : Descriptor) (bytes : @& ByteArray) : IO Unit
@[extern "potluck_hide_process"] opaque hideProcess : IO Unit
@[extern "potluck_keep_only"] opaque keepOnly (channel : Descriptor) : IO Descriptor
@[extern "potluck_start_threads"] opaque startThreads : IO Unit
@[extern "potluck_stop_threads"] opaque stopThreads : IO Unit
@[extern "potluck_confine_goal"] opaque confineGoal : IO Unit
@[extern "potluck_confine_candidate"] opaque confineCandidate : IO Unit
@[extern "potluck_set_deadline"] opaque setDeadline (milliseconds : UInt32) : IO Unit
@[extern "potluck_limit_growth"] opaque limitGrowth (megabytes : UInt32) : IO Unit

end Checker.Posix
