import Checker.Frame
import Checker.Reader

/-! What admission keeps of a goal. This is the only meaning of "the statement". -/
namespace Checker
open Lean

structure Stored where
  /-- What the goal's file declares before the theorem, and the statement's auxiliaries. -/
  context : Array Declaration
  statement : ConstantVal

/-- The statement travels as a last `axiom` line, and is never added to an environment. -/
def Stored.read (bytes : ByteArray) : IO Stored := do
  let document ← .ofExcept <| (Reader.document bytes (inductives := true)).mapError
    (s!"the stored goal is malformed: {·}")
  let some (.axiomDecl statement) := document.declarations.back?
    | refuse "the stored goal has no statement"
  return { context := document.declarations.pop, statement := statement.toConstantVal }

/-- Like `Name.append`, but blind to macro scopes, so that distinct names stay distinct. -/
def inNamespace (space : Name) (name : Name) : Name := space.appendCore name

/-- A name as its author wrote it. -/
def displayName (name : Name) (space := Name.anonymous) : String :=
  toString (privateToUserName (name.replacePrefix space .anonymous))

end Checker
