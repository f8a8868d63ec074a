import Lean.Environment
import Lean.Data.Json

/-!
Reads what `Writer` writes, and nothing else. Each line must match a template byte for byte and take
the next free index, which rules out duplicate keys and forward or reused references at once.
-/
namespace Checker.Reader
open Lean

def maxDepth : Nat := 20000
def maxNumeralDigits : Nat := 20000

inductive Claim
  | proves (proof : Expr)
  | refutes (levels : List Level) (proof : Expr)

structure Document where
  declarations : Array Declaration := #[]
  statements : Array ConstantVal := #[]
  claim : Option Claim := none
  /-- Every constant that any term names, projections included. -/
  mentioned : Array Name := #[]

/-- Nodes with their depths: deep terms would overflow the stack of whatever walks them. -/
private abbrev Table (α) := Array (α × Nat)

private structure State extends Document where
  position : Nat := 0
  deepestChild : Nat := 0
  names : Table Name := #[(.anonymous, 0)]
  levels : Table Level := #[(.zero, 0)]
  exprs : Table Expr := #[]

private abbrev M := ReaderT ByteArray (EStateM String State)

private def startsAt (input expected : ByteArray) (position : Nat) : Bool :=
  position + expected.size ≤ input.size &&
    expected.size.all fun i _ => input.get! (position + i) == expected.get! i

private def accept (text : String) : M Bool := fun input s =>
  if startsAt input text.toUTF8 s.position then
    .ok true { s with position := s.position + text.utf8ByteSize }
  else .ok false s

private def expect (text : String) : M Unit := do
  unless ← accept text do throw s!"expected {text.quote}"

private def digits (longest : Nat) : M Nat := do
  let input ← read
  let start := (← get).position
  let stop := (input.findIdx? (fun byte => byte < 48 || byte > 57) start).getD input.size
  if stop - start > longest then throw s!"a number has more than {longest} digits"
  if stop == start || (stop > start + 1 && input.get! start == 48) then throw "expected a number"
  modify ({ · with position := stop })
  return input.foldl (fun value byte => value * 10 + (byte - 48).toNat) 0 start stop

private def number : M Nat := digits 20

private def below (bound : Nat) : M Nat := do
  let value ← number
  if value < bound then return value else throw s!"{value} is out of range"

private def json (stop : Nat) : M Json := do
  let some text := String.fromUTF8? ((← read).extract (← get).position stop) | throw "bad UTF-8"
  modify ({ · with position := stop })
  ofExcept (Json.parse text)

private def string : M String := do
  let input ← read
  let mut stop := (← get).position + 1
  unless input[stop - 1]? == some 34 do throw "expected a string"
  while stop < input.size && input.get! stop != 34 do
    stop := stop + if input.get! stop == 92 then 2 else 1
  ofExcept (← json (stop + 1)).getStr?

private def oneOf (choices : List (String × α)) : M α := do
  for (text, value) in choices do
    if ← accept text then return value
  throw "unknown keyword"

private def boolean : M Bool := oneOf [("false", false), ("true", true)]

private def list (item : M α) : M (List α) := do
  if ← accept "[]" then return []
  expect "["
  let mut items := #[← item]
  while ← accept "," do items := items.push (← item)
  expect "]"
  return items.toList

@[inline] private def lookUp (table : State → Table α) (index : Nat) : M α := do
  let some (node, depth) := (table (← get))[index]? | throw s!"{index} refers to no earlier line"
  modify fun s => { s with deepestChild := max s.deepestChild depth }
  return node

private def name : M Name := number >>= lookUp (·.names)
private def level : M Level := number >>= lookUp (·.levels)
private def expr : M Expr := number >>= lookUp (·.exprs)

private def closedExpr : M Expr := do
  let e ← expr
  if e.hasLooseBVars then throw "a term has a loose variable" else return e

private def constantName : M Name := do
  let n ← name
  modify fun s => { s with mentioned := s.mentioned.push n }
  return n

@[inline] private def after (text : String) (item : M α) : M α := expect text *> item

/-- Reads the end of a node's line, and returns the node's depth. -/
private def indexed (key : String) (next : Nat) : M Nat := do
  unless (← after key number) == next do throw s!"expected index {next}"
  let depth := (← get).deepestChild + 1
  if depth > maxDepth then throw s!"a term is nested more than {maxDepth} deep" else return depth

private def addName (n : Name) : M Unit := do
  let depth ← indexed "},\"in\":" (← get).names.size
  modify fun s => { s with names := s.names.push (n, depth) }

private def addLevel (l : Level) : M Unit := do
  let depth ← indexed ",\"il\":" (← get).levels.size
  modify fun s => { s with levels := s.levels.push (l, depth) }

private def addExpr (e : Expr) (closing := "},\"ie\":") : M Unit := do
  let depth ← indexed closing (← get).exprs.size
  modify fun s => { s with exprs := s.exprs.push (e, depth) }

private def binder (make : Name → Expr → Expr → BinderInfo → Expr) : M Unit := do
  addExpr <| make (← after "{\"name\":" name) (← after ",\"type\":" expr) (← after ",\"body\":" expr)
    (← after ",\"binderInfo\":\"" <| oneOf [("default\"", .default), ("implicit\"", .implicit),
      ("instImplicit\"", .instImplicit), ("strictImplicit\"", .strictImplicit)])

private def levelPair (make : Level → Level → Level) : M Unit := do
  addLevel <| make (← after "[" level) (← after "," level <* expect "]")

private def signature : M ConstantVal := return {
  name := ← after "{\"name\":" name
  levelParams := ← after ",\"levelParams\":" (list name)
  type := ← after ",\"type\":" closedExpr }

private def declaration (rest : ConstantVal → M Declaration) : M Unit := do
  let declaration ← rest (← signature)
  expect "}"
  modify fun s => { s with declarations := s.declarations.push declaration }

private def value : M Expr := after ",\"value\":" closedExpr
private def isUnsafe : M Bool := after ",\"isUnsafe\":" boolean
private def all : M (List Name) := after ",\"all\":" (list name)

private def hints : M ReducibilityHints := after ",\"hints\":" do
  if ← accept "{\"regular\":" then return .regular (← below (2 ^ 32) <* expect "}").toUInt32
  oneOf [("\"abbrev\"", .abbrev), ("\"opaque\"", .opaque)]

private def safety : M DefinitionSafety := after ",\"safety\":" <|
  oneOf [("\"safe\"", .safe), ("\"unsafe\"", .unsafe), ("\"partial\"", .partial)]

private structure Member where
  (name type numParams : Nat) (levelParams : List Nat) (induct : Option Nat)
  deriving FromJson

/-- Only a stored context reaches this, so it can use the ordinary, lenient JSON parser. -/
private def inductiveBlock : M Unit := do
  let block ← json (((← read).findIdx? (· == 10) (← get).position).getD 0 - 1)
  let members (key : String) : M (List Member) := ofExcept (block.getObjValAs? _ key)
  let types@(first :: _) ← members "types" | throw "expected a type"
  let constructors ← members "ctors"
  let types ← types.mapM fun type => do
    let ctors ← (constructors.filter (·.induct == type.name)).mapM fun c =>
      return { name := ← lookUp (·.names) c.name, type := ← lookUp (·.exprs) c.type }
    return { name := ← lookUp (·.names) type.name, type := ← lookUp (·.exprs) type.type, ctors }
  let levelParams ← first.levelParams.mapM (lookUp (·.names))
  modify fun s => { s with
    declarations := s.declarations.push (.inductDecl levelParams first.numParams types false) }

private def setClaim (claim : Claim) : M Unit := modify ({ · with claim })

private def line (isGoal : Bool) : M Unit := do
  modify ({ · with deepestChild := 0 })
  if (← get).claim.isSome then throw "there is data after the proof"
  expect "{\""
  if ← accept "app\":{\"fn\":" then addExpr (.app (← expr) (← after ",\"arg\":" expr))
  else if ← accept "str\":{\"pre\":" then addName (.str (← name) (← after ",\"str\":" string))
  else if ← accept "const\":{\"name\":" then
    addExpr (.const (← constantName) (← after ",\"us\":" (list level)))
  else if ← accept "lam\":" then binder .lam
  else if ← accept "forallE\":" then binder .forallE
  else if ← accept "bvar\":" then addExpr (.bvar (← below maxDepth)) ",\"ie\":"
  else if ← accept "sort\":" then addExpr (.sort (← level)) ",\"ie\":"
  else if ← accept "natVal\":\"" then addExpr (mkRawNatLit (← digits maxNumeralDigits)) "\",\"ie\":"
  else if ← accept "strVal\":" then addExpr (mkStrLit (← string)) ",\"ie\":"
  else if ← accept "letE\":{\"name\":" then
    addExpr <| .letE (← name) (← after ",\"type\":" expr) (← after ",\"value\":" expr)
      (← after ",\"body\":" expr) (← after ",\"nondep\":" boolean)
  else if ← accept "proj\":{\"typeName\":" then
    addExpr <| .proj (← constantName) (← after ",\"idx\":" (below maxDepth))
      (← after ",\"struct\":" expr)
  else if ← accept "num\":{\"pre\":" then addName (.num (← name) (← after ",\"i\":" number))
  else if ← accept "succ\":" then addLevel (.succ (← level))
  else if ← accept "max\":" then levelPair .max
  else if ← accept "imax\":" then levelPair .imax
  else if ← accept "param\":" then addLevel (.param (← name))
  else if ← accept "thm\":" then
    declaration fun v => return .thmDecl { v with value := ← value, all := ← all }
  else if ← accept "def\":" then
    declaration fun v => do
      return .defnDecl (mkDefinitionValEx v.name v.levelParams v.type
        (← value) (← hints) (← safety) (← all))
  else if ← accept "opaque\":" then
    declaration fun v => do
      return .opaqueDecl (mkOpaqueValEx v.name v.levelParams v.type (← value) (← isUnsafe) (← all))
  else if ← accept "axiom\":" then
    declaration fun v => return .axiomDecl { v with isUnsafe := ← isUnsafe }
  else if ← accept "inductive\":" then
    if isGoal then inductiveBlock else throw "a proof may not declare an inductive type"
  else if ← pure isGoal <&&> accept "statement\":" then
    let statement ← signature <* expect "}"
    modify fun s => { s with statements := s.statements.push statement }
  else if ← accept "proves\":" then setClaim (.proves (← closedExpr))
  else if ← accept "refutes\":{\"us\":" then
    setClaim (.refutes (← list level) (← value <* expect "}"))
  else throw "unknown kind of line"
  expect "}\n"

def document (input : ByteArray) (isGoal := false) : Except String Document :=
  let lines : M Unit := do while (← get).position < input.size do line isGoal
  match lines input {} with
  | .ok _ s => .ok s.toDocument
  | .error message s =>
    let line := input.foldl (fun n byte => if byte == 10 then n + 1 else n) 1 0 s.position
    .error s!"line {line}: {message}"

end Checker.Reader
