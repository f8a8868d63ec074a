import Checker.Holes
import Checker.Terms

/-! States a term as a theorem of its own, in text that elaborates back to it. -/
namespace Checker.Lift
open Lean Elab Meta Compat

/-- From the most readable to the most exact. -/
private def printStyles : List (List Name) :=
  let typed := [`pp.funBinderTypes, `pp.proofs, `pp.letVarTypes]
  [[], typed ++ [`pp.numericTypes, `pp.coercions.types], typed ++ [`pp.analyze],
    typed ++ [`pp.explicit], typed ++ [`pp.all]]

/-- A stranger may have chosen these names, and they are about to become source. -/
private def plainBinders (e : Expr) : CoreM Expr :=
  let plain (name : Name) := match name.eraseMacroScopes with
    | .str .anonymous text =>
      if text.length ≤ 40 && text.all isIdRest && isIdFirst text.front && text != "_" then .mkSimple text else `x
    | _ => `x
  Core.transform e (post := fun
    | .forallE name type body info => return .done (.forallE (plain name) type body info)
    | .lam name type body info => return .done (.lam (plain name) type body info)
    | .letE name type value body nondep => return .done (.letE (plain name) type value body nondep)
    | e => return .done e)

private def print (style : List Name) (e : Expr) : MetaM String :=
  let whole := [`pp.deepTerms, `pp.unicode.fun].zip [true, false] ++ style.map (·, true)
  withOptions (fun options => (whole.foldl (fun all (name, on) => all.setBool name on) options).set
      `pp.maxSteps (1000000 : Nat)) do
    return (← ppExpr (← plainBinders e)).pretty (width := 96) (indent := 4) (column := 4)

/--
The text `theorem name : statement`, without a proof, to stand at `before`. `statement` is over the
declarations of `after`, and is printed with those, so that a `match` stays one.
-/
def theoremText (before after : Point) (statement : ConstantVal) : IO String := do
  let (space, name) := (before.scope.currNamespace, privateToUserName statement.name)
  let name := if space.isPrefixOf name then name.replacePrefix space .anonymous else `_root_ ++ name
  let undeclared := statement.levelParams.filter (!before.scope.levelNames.contains ·)
  let universes := if undeclared.isEmpty then "" else
    ".{" ++ ", ".intercalate (undeclared.map toString) ++ "}"
  let omitted := if before.includedVariables.isEmpty then "" else
    s!"omit {" ".intercalate (before.includedVariables.map toString)} in\n"
  let heading := s!"{omitted}theorem {name}{universes} :\n    "
  for style in printStyles do
    let shown ← inlineSince before after statement.type fun name =>
      style.contains `pp.explicit || style.contains `pp.all || !isMatcherCore after.env name
    let .ok printed ← (after.inspect (print style shown)).toBaseIO | continue
    let text := heading ++ printed
    let steps ← elaborateFrom (before.resumeAt 0) (inputOf (text ++ " := by\n  sorry"))
    let point := endOf before steps
    let some found := findDeclared point statement.name | continue
    -- Lean orders a theorem's universes itself, so they are matched by name.
    let found := { found.toConstantVal with levelParams := statement.levelParams }
    if steps.size == 2 && steps.all (·.errors.isEmpty) then
      if ← sameStatement before (after, statement) (point, found) (printed := true) then return text
  refuse "its statement cannot be written as text that means the same"

structure Lifted where
  statement : ConstantVal
  text : String
  /-- The tactics that close the hole with this theorem. -/
  use : String

/-- A hole as a theorem named `name`, closed over its local context. -/
def hole (before after : Point) (hole : Hole) (name : Name) : IO Lifted := do
  let (type, use) ← hole.inside (after.env.setExporting false) do
    unless ← isProp hole.type do throwError "this `sorry` stands for data, not for a proof"
    let written ← getLCtx
    -- A definition sees every section variable, and would take each one that the step mentioned.
    let taken := (localConstants after.kernel before.kernel).toList.flatMap (·.type.getForallBinderNames)
    let firstOwn := ((written.findDecl? fun l => if l.isAuxDecl then some l.index else none)).getD 0
    let isUsable (l : LocalDecl) := !l.isImplementationDetail &&
      (firstOwn ≤ l.index || taken.contains (written.get! l.fvarId).userName)
    withExposedNames do
      let locals := (← getLCtx).decls.toArray.filterMap (·.filter isUsable)
      let type ← instantiateMVars <| ← mkForallFVars (locals.map (·.toExpr)) hole.type (usedLetOnly := true)
      if type.hasMVar || type.hasFVar then throwError "its statement is not complete where it stands"
      let arguments := locals.filter (!·.isLet)
      let exposed := arguments.any fun l => (written.get! l.fvarId).userName != l.userName
      let call := String.join (arguments.toList.map (s!" {·.userName}"))
      let shown := (privateToUserName name).replacePrefix before.scope.currNamespace .anonymous
      return (type, s!"{if exposed then "expose_names; " else ""}exact @{shown}{call}")
  let levelParams := (collectLevelParams {} type).params.toList
  let text ← theoremText before after { name, levelParams, type }
  return { statement := { name, levelParams, type := ← inlineSince before after type }, text, use }

end Checker.Lift
