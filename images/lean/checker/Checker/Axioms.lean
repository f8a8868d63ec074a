import Lean.Util.ForEachExprWhere
import Checker.Stored

/-! Finds what a proof rests on, by walking every constant that it reaches. -/
namespace Checker.Axioms
open Lean

def standard : List Name := [``propext, ``Classical.choice, ``Quot.sound]

/-- The kernel evaluates these by running compiled code. -/
private def runsCode : List Name := [`Lean.reduceBool, `Lean.reduceNat]

/-- `Expr.getUsedConstants` would miss a type that only a projection names. -/
def constantsOf (e : Expr) : IO (Array Name) := do
  let collect : StateRefT (Array Name) IO Unit := e.forEachWhere (fun e => e.isConst || e.isProj) fun
    | .const name _ | .proj name .. => modify (·.push name)
    | _ => pure ()
  return (← collect.run #[]).2

structure Library where
  env : Kernel.Environment
  /-- Constants already found to rest on the standard axioms alone. -/
  clean : IO.Ref (Std.HashSet Name)

/--
Throws unless `roots` rest on the standard axioms and on `assumable` alone, and returns those of
`assumable` that they reach. An assumable constant is an axiom that the operator allows, or one
whose own uses of `sorry` are all units. Names that `env` lacks are left for the kernel to refuse.
-/
def check (library : Library) (env : Kernel.Environment) (assumable : Name → Bool)
    (roots : Array Name) : IO (Array Name) := do
  let mut pending := roots.map fun name => (name, name)
  let mut seen : Std.HashSet Name := {}
  let mut assumed := #[]
  while h : 0 < pending.size do
    let (name, root) := pending.back
    pending := pending.pop
    if seen.contains name || (← library.clean.get).contains name then continue
    seen := seen.insert name
    let some info := env.find? name | continue
    let through := if root == name then "" else s!", through `{displayName root}`"
    let mut used ← constantsOf info.type
    if name == ``sorryAx then refuse s!"depends on `sorry`{through}"
    else if runsCode.contains name then refuse s!"asks the kernel to run compiled code{through}"
    else if info.isAxiom && !assumable name &&
        !(standard.contains name && (library.env.find? name).isSome) then
      refuse s!"depends on the axiom `{displayName name}`{through}"
    else if let some value := info.value? (allowOpaque := true) then
      used := used ++ (← constantsOf value)
    else if let .inductInfo type := info then
      used := used ++ type.ctors
    if assumable name then
      assumed := assumed.push name
      used := used.filter (· != ``sorryAx)
    pending := used.foldl (fun pending next => pending.push (next, root)) pending
  if assumed.isEmpty then
    library.clean.modify fun clean => seen.fold (init := clean) fun clean name =>
      if (library.env.find? name).isSome then clean.insert name else clean
  return assumed

end Checker.Axioms
