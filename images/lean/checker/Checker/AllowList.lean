import Checker.Source

/-!
Decides whether a stranger's syntax is safe to compile. Lean text can run code, through commands,
tactics, attributes, quotations and option values; so every word must be on a list.
-/
namespace Checker.AllowList
open Lean

private def words : Std.HashSet String :=
  .ofList (((include_str "AllowedWords.txt").replace "\n" " ").splitOn " ")

private def isSymbol (token : String) : Bool :=
  token.all (fun (c : Char) => !c.isAlpha && !"`$".contains c) && !["@[", "#"].contains token

/-- Values in a tactic's configuration are evaluated as programs, so only constants may stand there. -/
private def isPlainSetting (item : Syntax) : Bool :=
  item[1].getId != `native && (!item.isOfKind ``Parser.Tactic.valConfigItem ||
    item[3].isOfKind numLitKind || [`true, `false].contains item[3].getId)

private def literalKinds : List Name := [numLitKind, strLitKind, charLitKind, scientificLitKind]

/-- Throws unless all of `stx` is allowed. `isOwn` marks the bytes that the operator wrote. -/
partial def require (isOwn : Nat → Bool) (stx : Syntax) : IO Unit := do
  let forbid (what : String) : IO Unit := unless isOwn (startByte stx) do
    refuse s!"{what} is not allowed in source that others will compile"
  match stx with
  | .atom _ token => unless isSymbol token || words.contains token do forbid s!"`{token}`"
  | .node _ kind parts =>
    if literalKinds.contains kind || (kind == ``Parser.Command.docComment && stx[1].isAtom) then return
    if [``Parser.Tactic.valConfigItem, ``Parser.Tactic.posConfigItem].contains kind then
      unless isPlainSetting stx do forbid "this tactic configuration"
    parts.forM (require isOwn)
  | _ => pure ()

end Checker.AllowList
