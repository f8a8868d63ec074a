import Lean.Data.Json
import Checker.Posix

/-! The framing of `potluck.sandbox.frames`. The first part of each frame here is JSON. -/
namespace Checker
open Lean

structure Frame where
  fields : Json
  parts : Array ByteArray := #[]

namespace Frame

def maxBytes : Nat := 1 <<< 29

def of (fields : List (String × Json)) (parts : Array ByteArray := #[]) : Frame :=
  { fields := .mkObj fields, parts }

/-- The reply for input that was judged and found wanting. -/
def rejected (reason : String) : Frame := of [("outcome", "rejected"), ("reason", reason)]

/-- The reply for input that could not be judged within its time or memory. -/
def limit (reason : String) : Frame := of [("outcome", "limit"), ("reason", reason)]

def get (frame : Frame) (α) [FromJson α] (key : String) : IO α :=
  .ofExcept (frame.fields.getObjValAs? α key)

def part (frame : Frame) (index : Nat) : ByteArray := frame.parts.getD index .empty

def text (frame : Frame) (index : Nat) : IO String :=
  (String.fromUTF8? (frame.part index)).getDM (throw (.userError "the text is not UTF-8"))

private def sized (into bytes : ByteArray) : ByteArray :=
  [0, 8, 16, 24].foldl (fun into shift => into.push (bytes.size >>> shift).toUInt8) into ++ bytes

private def sizeAt (bytes : ByteArray) (start : Nat) : Nat :=
  [3, 2, 1, 0].foldl (fun size index => size * 256 + (bytes[start + index]?.getD 0).toNat) 0

def send (frame : Frame) (fd : Posix.Descriptor) : IO Unit :=
  Posix.write fd (sized .empty (frame.parts.foldl sized (sized .empty frame.fields.compress.toUTF8)))

/-- Returns `none` when the other end closed, or sent anything but a frame within `cap` bytes. -/
def receive (fd : Posix.Descriptor) (cap := maxBytes) : IO (Option Frame) := OptionT.run do
  let size := sizeAt (← Posix.read fd 4) 0
  guard (0 < size ∧ size ≤ cap)
  let body ← Posix.read fd size.toUSize
  let mut parts := #[]
  let mut start := 0
  while start < size do
    let stop := start + 4 + sizeAt body start
    guard (stop ≤ body.size ∧ parts.size < 32)
    parts := parts.push (body.extract (start + 4) stop)
    start := stop
  let some fields := String.fromUTF8? parts[0]! >>= (Json.parse · |>.toOption) | failure
  return { fields, parts := parts.extract 1 }

/-- Tells the host that start-up is over, then answers it until it closes standard input. -/
def serve (answer : Frame → IO Frame) : IO Unit := do
  (of [("lean", Lean.versionString)]).send 1
  while true do
    let some request ← receive 0 | break
    (← answer request).send 1

end Frame

/-- Turns a thrown message into a rejection. Running out of room says nothing about a proof. -/
def rejecting (judge : IO Frame) : IO Frame :=
  try judge catch
  | .resourceExhausted _ _ reason => return .limit reason
  | error => return .rejected (toString error)

def refuse (reason : String) : IO α := throw (.userError reason)

end Checker
