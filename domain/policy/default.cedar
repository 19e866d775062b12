// A rule that ends in `unless { context.approved }` asks for a person. Any other `forbid` denies.

@id("reads")
@reason("it only reads")
permit (principal, action == Action::"call_tool", resource)
when { context.reads_only };

@id("local")
@reason("it only adds a local branch or file")
permit (principal, action in [Action::"branch", Action::"create_artifact"], resource);

@id("validated")
@reason("it is validated, and its revert applies")
permit (principal, action in Action::"publish", resource);

@id("tools")
@reason("the project offers this tool")
permit (principal, action == Action::"call_tool", resource)
unless { context.reads_only };

@id("changed-expectations")
@reason("it changes what the tests expect")
forbid (principal, action in Action::"deliver", resource)
when { context.changed_expectations }
unless { context.approved };

@id("secrets")
@reason("it seems to add a secret")
forbid (principal, action in Action::"deliver", resource)
when { context.has_secrets }
unless { context.approved };

@id("hollow")
@reason("it is pseudo-tested: its new tests pass whatever its code does")
forbid (principal, action in [Action::"merge", Action::"pull_request"], resource)
when { context.hollow }
unless { context.approved };

@id("errors")
@reason("validation reported an error")
forbid (principal, action in [Action::"merge", Action::"pull_request"], resource)
when { !context.errors.isEmpty() }
unless { context.approved };

@id("ci")
@reason("it touches CI files")
forbid (principal, action in Action::"publish", resource)
when { context.touches_ci }
unless { context.approved };

@id("migrations")
@reason("it touches migrations")
forbid (principal, action in Action::"publish", resource)
when { context.touches_migrations }
unless { context.approved };

@id("policy")
@reason("it touches policy files")
forbid (principal, action in Action::"publish", resource)
when { context.touches_policy }
unless { context.approved };

@id("dropped-tests")
@reason("it drops, renames or skips existing tests")
forbid (principal, action in Action::"publish", resource)
when { context.drops_tests }
unless { context.approved };

@id("too-many-paths")
@reason("it touches more paths than a policy is shown")
forbid (principal, action in Action::"publish", resource)
when { !context.paths_complete }
unless { context.approved };

@id("hard-to-undo")
@reason("it has no rollback plan")
forbid (principal, action in [Action::"publish", Action::"call_tool"], resource)
when { !context.reversible }
unless { context.approved };

@id("sample")
@reason("one in ten is sampled for review after delivery")
permit (principal, action == Action::"sample", resource)
when { context.dice < 10 };
