"""What every layer stands on: errors, the JIT decorator, threads, progress and safe output."""
