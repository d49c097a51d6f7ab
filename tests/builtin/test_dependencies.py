"""analyze_file's dependencies."""

import pytest

# For each language: the file, the rest of the workspace, and where each import must lead.
CASES = {
    "python": (
        "src/shop/cart.py",
        """\
        from __future__ import annotations
        import os.path, numpy.linalg as la
        import logging
        from . import prices, VERSION
        from .missing import x
        from shop.tax.rates import RATE
        def later():
            from ..helper import *
        """,
        dict.fromkeys(
            [
                "src/shop/__init__.py",
                "src/shop/prices.py",
                "src/shop/logging.py",
                "src/shop/tax/rates.py",
                "src/helper.py",
            ],
            "",
        ),
        {
            "__future__": "standardLibrary",
            "os.path": "standardLibrary",
            "logging": "standardLibrary",
            "numpy.linalg": "numpy",
            ".": ["src/shop/prices.py", "src/shop/__init__.py"],
            ".missing": "unresolved",
            "shop.tax.rates": ["src/shop/tax/rates.py"],
            "..helper": ["src/helper.py"],
        },
    ),
    "python test": (
        "tests/test_cart.py",
        "import support\nimport shop.cart\nfrom tests.support import x\n",
        dict.fromkeys(["tests/support.py", "service/shop/__init__.py", "service/shop/cart.py"], ""),
        {"support": ["tests/support.py"], "shop.cart": ["service/shop/cart.py"], "tests.support": ["tests/support.py"]},
    ),
    "typescript": (
        "web/src/main.ts",
        """\
        import a from "./a.js";
        export * from "../lib";
        import type { B } from "@/b";
        import "@acme/ui";
        import fs = require("fs/promises");
        const c = require("node:test"), d = await import("@scope/pkg/sub"), e = other("./a");
        import "./gone";
        """,
        dict.fromkeys(["web/src/a.ts", "web/lib/index.tsx", "web/src/b.ts", "ui/src/index.ts"], "")
        | {
            "web/tsconfig.json": '{"extends": "../base", /* comment */}',
            "base.json": '\ufeff{"compilerOptions": {"paths": {"@/*": ["web/src/*"]}}}',
            "ui/package.json": '{"name": "@acme/ui"}',
            "broken/package.json": "[",
        },
        {
            "./a.js": ["web/src/a.ts"],
            "../lib": ["web/lib/index.tsx"],
            "@/b": ["web/src/b.ts"],
            "@acme/ui": ["ui/src/index.ts"],
            "fs/promises": "standardLibrary",
            "node:test": "standardLibrary",
            "@scope/pkg/sub": "@scope/pkg",
            "./gone": "unresolved",
        },
    ),
    "go": (
        "api/main.go",
        'package main\nimport (\n"net/http"\ns "example.com/shop/store"\n`example.org/lib/sub/deep`\n)\n',
        dict.fromkeys(["api/store/a.go", "api/store/b.go", "api/store/a_test.go"], "")
        | {"api/go.mod": b"module example.com/shop\r\n\r\nrequire (\r\n\texample.org/lib v1.2.0\r\n)\r\n"},
        {
            "net/http": "standardLibrary",
            "example.com/shop/store": ["api/store/a.go", "api/store/b.go"],
            "example.org/lib/sub/deep": "example.org/lib",
        },
    ),
    "rust": (
        "app/src/net/client.rs",
        """\
        use std::{fmt, io::{self, Read as R}};
        use crate::{config::Config, Error};
        use super::server::*;
        use shop_core::money::Euro;
        use serde::Serialize;
        mod retry;
        mod tests { use super::helper; }
        """,
        dict.fromkeys(["app/src/main.rs", "app/src/config.rs", "app/src/net/mod.rs", "app/src/net/server.rs"], "")
        | dict.fromkeys(["app/src/net/client/retry.rs", "core/src/lib.rs", "core/src/money.rs"], "")
        | {"core/Cargo.toml": '[package]\nname = "shop-core"\n'},
        {
            **dict.fromkeys(["std::fmt", "std::io", "std::io::Read"], "standardLibrary"),
            "crate::config::Config": ["app/src/config.rs"],
            "crate::Error": ["app/src/main.rs"],
            "super::server::*": ["app/src/net/server.rs"],
            "shop_core::money::Euro": ["core/src/money.rs"],
            "serde::Serialize": "serde",
            "self::retry": ["app/src/net/client/retry.rs"],
            "super::helper": ["app/src/net/client.rs"],
        },
    ),
    "java": (
        "src/com/shop/Main.java",
        """\
        import java.util.*;
        import javax.servlet.Filter;
        import com.shop.model.*;
        import static com.shop.Util.Inner.help;
        """,
        dict.fromkeys(["src/com/shop/model/A.java", "src/com/shop/model/B.java", "src/com/shop/Util.java"], ""),
        {
            "java.util": "standardLibrary",
            "javax.servlet.Filter": "javax.servlet",
            "com.shop.model": ["src/com/shop/model/A.java", "src/com/shop/model/B.java"],
            "com.shop.Util.Inner.help": ["src/com/shop/Util.java"],
        },
    ),
    "c++": (
        "src/main.cpp",
        "".join(
            f"#include {name}\n"
            for name in ("<vector>", "<sys/types.h>", '"util.h"', "<shop/api.h>", "<boost/any.hpp>", '"config.h"')
        ),
        dict.fromkeys(["src/util.h", "other/util.h", "include/shop/api.h"], ""),
        {
            "<vector>": "standardLibrary",
            "<sys/types.h>": "standardLibrary",
            "util.h": ["src/util.h"],
            "<shop/api.h>": ["include/shop/api.h"],
            "<boost/any.hpp>": "boost",
            "config.h": "unresolved",
        },
    ),
    "c#": (
        "Program.cs",
        "using System.Linq;\nusing Shop.Model;\nusing static Shop.Model.A;\nusing J = Newtonsoft.Json.Linq;\n",
        {
            "x/A.cs": "namespace Shop.Model;",
            "y/B.cs": "namespace Shop { namespace Model {} }",
            "z/C.cs": "// namespace Shop.Model\nnamespace Other.Model {}",
        },
        {
            "System.Linq": "standardLibrary",
            "Shop.Model": ["x/A.cs", "y/B.cs"],
            "Shop.Model.A": ["x/A.cs"],
            "Newtonsoft.Json.Linq": "Newtonsoft.Json",
        },
    ),
}


@pytest.mark.parametrize("language", CASES)
async def test_imports_are_local_standard_or_third_party(workspace, language):
    path, source, others, expected = CASES[language]
    workspace.write(others | {path: source})
    report = await workspace.call("analyze_file", path=path, analysisType="dependencies")
    found = {
        row["module"]: row.get("files") or row.get("package") or section
        for section in ("local", "standardLibrary", "thirdParty", "unresolved")
        for row in report[section]
    }
    assert found == expected
