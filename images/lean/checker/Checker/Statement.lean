import Checker.AllowList
import Checker.Lift
import Checker.Writer

/-! Elaborates a stranger's proposition, so that two translations of a sentence can be compared. -/
namespace Checker.Statement
open Lean Meta Compat

/-- Removes differences of spelling: `≥`, `>` and `≠`, `let`, and applied functions. -/
private def normalise (e : Expr) : MetaM Expr := do
  let spelled ← deltaExpand e [``GE.ge, ``GT.gt, ``Ne].contains
  eraseProofs (← Core.betaReduce (← zetaReduce spelled))

/-- The proposition is the request's second part; the first holds the imports and any context. -/
def run (library : Environment) (request : Frame) : IO Frame := do
  let (source, _, start) ← beginFile library request
  let context ← elaborateFrom start (inputOf source)
  requireNoErrors context "the context does not compile: "
  let before := endOf start context
  let text ← request.text 1
  AllowList.require (fun _ => false) (← .ofExcept (Parser.runParserCategory before.env `term text))
  let steps ← elaborateFrom (before.resumeAt 0) (inputOf s!"axiom _root_.translated : (({text}\n) : Prop)")
  requireNoErrors steps
  let after := endOf before steps
  let some found := findDeclared after `translated | refuse "expected one proposition"
  let name := (← request.get String "name").toName
  let printed ← Lift.theoremText before after { found.toConstantVal with name }
  let levels := (List.range found.levelParams.length).map fun i => Level.param (.num .anonymous i)
  let type ← inlineSince before after (found.instantiateTypeLevelParams levels)
  let normal ← before.inspect (normalise type)
  let canonical ← Writer.run { env := before.kernel, known := fun _ => true, binderNames := false }
    (Writer.proves normal)
  return .of [("outcome", "elaborated"), ("canonical", String.fromUTF8! canonical),
    ("printed", printed ++ " := by\n  sorry\n")]

end Checker.Statement
