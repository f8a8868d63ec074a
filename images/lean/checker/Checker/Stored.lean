import Checker.Frame
import Checker.Reader

/-! What admission keeps of a goal. This is the only meaning of "the statement". -/
namespace Checker
open Lean

structure Stored where
  /-- What the goal's file declares before the theorem, and the statement's auxiliaries. A proved
  lemma is here only if something else needs it: a proof that cites one carries a copy. -/
  context : Array Declaration
  statement : ConstantVal

def Stored.document (bytes : ByteArray) : IO Reader.Document :=
  .ofExcept <| (Reader.document bytes (isGoal := true)).mapError (s!"the stored goal is malformed: {·}")

/-- The goals of one file are prefixes of one text, so a goal's statement is the last in its own. -/
def Stored.read (bytes : ByteArray) : IO Stored := do
  let document ← Stored.document bytes
  let some statement := document.statements.back? | refuse "the stored goal has no statement"
  return { context := document.declarations, statement }

def Stored.names (stored : Stored) : NameSet :=
  stored.context.foldl (fun names declaration => names.insertMany declaration.getNames) {}

/-- Like `Name.append`, but blind to macro scopes, so that distinct names stay distinct. -/
def inNamespace (space : Name) (name : Name) : Name := space.appendCore name

/-- A name as its author wrote it. -/
def displayName (name : Name) (space := Name.anonymous) : String :=
  toString (privateToUserName (name.replacePrefix space .anonymous))

end Checker
