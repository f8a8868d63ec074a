import Checker.Goal

/-! Finds real lemmas near the names that a model invented. -/
namespace Checker.Suggest
open Lean

private def wordsOf (name : String) : List String :=
  (name.toLower.replace "." "_").splitOn "_"

private def nearest (env : Environment) (invented : String) (count : Nat) : Array Name :=
  let wanted := wordsOf invented
  let ending := (invented.splitOn ".").getLast!
  let scored := env.constants.fold (init := #[]) fun scored name _ => Id.run do
    let .str _ last := name | scored
    unless (wordsOf last).any wanted.contains && !name.isInternalDetail && name.getRoot != `Lean do
      return scored
    let words := wordsOf name.toString
    let shared := (wanted.filter words.contains).length
    let score := 200 * shared / (wanted.length + words.length) + if last == ending then 50 else 0
    if score < 50 then scored else scored.push (score, name)
  (scored.qsort fun a b => a.1 > b.1 || (a.1 == b.1 && a.2.toString.length < b.2.toString.length))
    |>.take count |>.map (·.2)

def run (goal : Goal) (request : Frame) : IO Frame := do
  let names := (← request.get (Array String) "names").flatMap (nearest goal.before.env · 5)
  let lemmas ← goal.before.inspect <| names.toList.eraseDups.mapM fun name =>
    return (← PrettyPrinter.ppSignature name).fmt.pretty 200
  return .of [("outcome", "found"), ("lemmas", toJson lemmas)]

end Checker.Suggest
