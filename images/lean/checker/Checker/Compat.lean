import Lean

/-! Every call into Lean's front end and kernel whose shape changes between toolchains. -/
namespace Checker.Compat
open Lean Elab

/-- The `module` keyword and imports of a file. -/
structure Header where
  isModule : Bool
  imports : Array Import
  /-- One spelling for all files that import alike, which names their warm process. -/
  text : String

def parseHeader (input : Parser.InputContext) : IO (Header × Parser.ModuleParserState) := do
  let (stx, state, messages) ← Parser.parseHeader input
  if let some message := messages.toList.head? then throw (.userError (← message.toString))
  let header : HeaderSyntax := stx
  let written := header.imports (includeInit := false)
  if written.size == (header.imports).size then throw (.userError "`prelude` files are not supported")
  let keyword (present : Bool) (word : String) := if present then word ++ " " else ""
  let lines := written.toList.map fun i =>
    s!"{keyword (header.isModule && i.isExported) "public"}{keyword i.isMeta "meta"}import \
      {keyword i.importAll "all"}{i.module}\n"
  let text := (if header.isModule then "module\n" else "") ++ String.join lines
  return ({ isModule := header.isModule, imports := header.imports, text }, state)

def importForKernel (header : Header) : IO Kernel.Environment := do
  -- Without extensions no imported code runs; the private level shows every proof to the axiom walk.
  let env ← importModules header.imports {} (leakEnv := true) (loadExts := false) (level := .private)
  return env.toKernelEnv

def addChecked (env : Kernel.Environment) (declaration : Declaration) :
    Except Kernel.Exception Kernel.Environment :=
  env.addDeclCore (maxHeartbeats := 0) (maxRecDepth := 0) declaration none

private def baseOptions : Options :=
  Options.empty |>.setBool `Elab.async false |>.setBool `autoImplicit false

def importForElaboration (header : Header) : IO Environment := do
  unsafe enableInitializersExecution
  let env ← importModules header.imports (baseOptions.setBool `debug.skipKernelTC true)
    (leakEnv := true) (loadExts := true) (level := if header.isModule then .exported else .private)
  Command.lintersRef.set #[]
  Command.moduleLintersRef.set #[]
  return env

/-- The front end's state between two commands. -/
structure Point where
  commands : Command.State
  parser : Parser.ModuleParserState

def Point.env (point : Point) : Environment := point.commands.env

def Point.kernel (point : Point) : Kernel.Environment := point.env.toKernelEnv

def Point.scope (point : Point) : Command.Scope := point.commands.scopes.head!

def Point.start (library : Environment) (module : Name) (options : Array (String × String))
    (parser : Parser.ModuleParserState) : IO Point := do
  let given ← Language.Lean.reparseOptions <|
    options.foldl (fun all (name, value) => all.set name.toName value) {}
  let commands := Command.mkState (library.setMainModule module) {}
    (baseOptions.mergeBy (fun _ _ given => given) given)
  return { commands := { commands with infoState.enabled := false }, parser }

def Point.resumeAt (point : Point) (byte : Nat) : Point := { point with parser := { pos := ⟨byte⟩ } }

private def skippingKernel (skip : Bool) (state : Command.State) : Command.State :=
  { state with scopes := state.scopes.map fun scope =>
      { scope with opts := scope.opts.setBool `debug.skipKernelTC skip } }

def Point.run (point : Point) (input : Parser.InputContext) (action : Command.CommandElabM α) :
    IO (α × Point) := do
  let context : Command.Context := {
    cmdPos := point.parser.pos, fileName := input.fileName, fileMap := input.fileMap
    snap? := none, cancelTk? := none }
  match ← ((action context).run point.commands).toBaseIO with
  | .ok (value, commands) => return (value, { point with commands })
  | .error error => throw (.userError (← error.toMessageData.toString))

/-- Runs `action` in the scope of this point, and forgets what it changes. -/
def Point.inspect (point : Point) (action : TermElabM α) : IO α :=
  Prod.fst <$> point.run (Parser.mkInputContext "" "") (Command.liftTermElabM (withoutExporting action))

structure Step where
  command : Syntax
  after : Point
  errors : List Message
  trees : PersistentArray InfoTree := {}

def Point.parse (point : Point) (input : Parser.InputContext) : Step :=
  let scope := point.scope
  let (command, parser, messages) := Parser.parseCommand input
    { env := point.env, options := scope.opts, currNamespace := scope.currNamespace,
      openDecls := scope.openDecls } point.parser {}
  { command, after := { point with parser }, errors := messages.toList }

structure Manner where
  /-- Marks the commands that need no kernel here, because the replayer's will see what matters. -/
  replayedLater : Syntax → Bool := fun _ => true
  /-- Whether to record each term's context, which is how holes are found. -/
  infoTrees := false
  /-- Throws to keep a command from being elaborated. -/
  screen : Syntax → IO Unit := fun _ => pure ()

def Point.step (point : Point) (input : Parser.InputContext) (manner : Manner) : IO Step := do
  let { command, after, errors, .. } := point.parse input
  manner.screen command
  let commands := { skippingKernel (manner.replayedLater command) point.commands with
    infoState := { enabled := manner.infoTrees } }
  let (_, done) ← { point with commands }.run input <|
    withLogging (Command.elabCommandTopLevel command)
  return {
    command
    after := { after with commands := { skippingKernel false done.commands with
      infoState := { enabled := false }, messages := {} } }
    trees := done.commands.infoState.substituteLazy.get.trees
    errors := errors ++ done.commands.messages.toList.filter (·.severity == .error) }

/-- What the file has declared, in an order that does not depend on hashing. -/
def localConstants (env : Kernel.Environment) (since : Option Kernel.Environment := none) :
    Array ConstantInfo :=
  let isNew (name : Name) := since.all (!·.constants.map₂.contains name)
  env.constants.foldStage2 (fun all name info => if isNew name then all.push info else all) #[]
    |>.qsort (·.name.lt ·.name)

/-- The section variables that every theorem at this point takes, mentioned or not. -/
def Point.includedVariables (point : Point) : List Name :=
  point.scope.includedVars.map (·.eraseMacroScopes)

def isImported (env : Kernel.Environment) (name : Name) : Bool := env.constants.map₁.contains name

end Checker.Compat
