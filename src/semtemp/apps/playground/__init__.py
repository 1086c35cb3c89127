"""The page of `semtemp playground`. It needs the playground extra, and only calls the layers below it."""
