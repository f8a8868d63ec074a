import Checker.Source

/-! Finds each `sorry` that is part of an elaborated declaration, with the context that it stands in. -/
namespace Checker
open Lean Elab Compat

structure Hole where
  /-- The bytes of the `sorry`. One can stand for several holes, as after `<;>`. -/
  (start stop : Nat)
  isTactic : Bool
  context : ContextInfo
  locals : LocalContext
  type : Expr
  /-- Lean gives each `sorry` that it elaborates a label of its own. -/
  label : Expr

private def labelOf? (e : Expr) : Option Expr := do
  guard (e.isAppOfArity ``sorryAx 3 && (Meta.isLabeledSorry? e).isSome)
  e.appArg!

/-- The labels of the `sorry`s in a constant itself, and whether it also has any without one. -/
def sorriesIn (info : ConstantInfo) : IO (Array Expr × Bool) := do
  let terms := #[info.type] ++ (info.value? (allowOpaque := true)).toArray
  let collect : StateRefT (Array Expr) IO Unit :=
    terms.forM (·.forEachWhere (labelOf? · |>.isSome) fun e => modify (·.push e.appArg!))
  let unlabelled := terms.any (·.replace labelOf? |>.hasSorry)
  return ((← collect.run #[]).2, unlabelled)

/-- The holes of one command, in source order. Those of abandoned attempts are left out. -/
def holesOf (before : Point) (step : Step) : IO (Array Hole) := do
  let recorded := step.trees.foldl (init := #[]) <| InfoTree.foldInfo fun context info holes => Id.run do
    let .ofTermInfo term := info | holes
    let some label := labelOf? term.expr | holes
    if !term.stx.isOfKind ``Parser.Term.sorry || holes.any (·.label == label) then return holes
    let (start, stop) := (startByte term.stx, endByte term.stx)
    let asTerm := step.command.find? fun s => s.isOfKind ``Parser.Term.sorry && startByte s == start
    holes.push { start, stop, isTactic := asTerm.isNone, context, locals := term.lctx, label,
                 type := term.expr.appFn!.appFn!.appArg!.bindingBody! : Hole }
  if recorded.isEmpty then return #[]
  let kept ← (localConstants step.after.kernel before.kernel).flatMapM (Prod.fst <$> sorriesIn ·)
  return (recorded.filter (kept.contains ·.label)).toList.mergeSort (·.start ≤ ·.start) |>.toArray

/-- Runs `action` where the hole stands, over the declarations of `env`. -/
def Hole.inside (hole : Hole) (env : Environment) (action : TermElabM α) : IO α :=
  { hole.context with env }.runMetaM hole.locals <| Term.TermElabM.run' do
    let declarations := (← getLCtx).decls.toList.filterMap id
    Meta.withLocalInstances declarations action

end Checker
