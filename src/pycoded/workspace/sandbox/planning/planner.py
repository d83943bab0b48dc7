"""Turns what a command may do into a Plan, in which all that it can write is saved or can be rebuilt."""

import os
import stat
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from threading import Lock

import pycoded
from pycoded.errors import ToolError
from pycoded.settings.config import user_directory
from pycoded.workspace.databases import SIDE_FILES
from pycoded.workspace.disk import is_in_any, is_within, links_to, repository_top
from pycoded.workspace.history.steps import Tree
from pycoded.workspace.inventory import Inventory, starts_programs
from pycoded.workspace.process.shell import can_be_confined
from pycoded.workspace.sandbox.plan import Access, NoSandbox, Place, Plan
from pycoded.workspace.sandbox.planning import explanations
from pycoded.workspace.sandbox.planning.caches import HardLinks
from pycoded.workspace.sandbox.planning.git_notes import NotedWatch
from pycoded.workspace.sandbox.planning.layout import Layout, merge_crowds, names_in, shows_the_real, upwards
from pycoded.workspace.sandbox.planning.repositories import GIT_ONLY, GitPlaces, Repositories
from pycoded.workspace.sandbox.planning.settings import Copies
from pycoded.workspace.sandbox.planning.shared_files import SharedFiles, part
from pycoded.workspace.sandbox.planning.skills import add_skills
from pycoded.workspace.sandbox.planning.surroundings import Around, Surroundings
from pycoded.workspace.sandbox.planning.survey import Finding, Survey, What
from pycoded.workspace.sandbox.planning.system import SecretsBelow
from pycoded.workspace.secrets import Secrets, is_project

MAX_MOUNTS = 200  # of hidden files, and of locked ones, before their folders stand in for them
MAX_UNNAMED = 8  # known secrets, and repositories, masked for a command whose words name all else that it reads

SECRET = "it is an untracked secret file, so it is shown empty"
_WHY: dict[What, str] = {
    "secret": SECRET,
    "denied": "the user's rules deny it",
    "special": "it is a socket, pipe or device, which leads out of the sandbox",
    "powerful": "it is untracked and can start programs, so it is read-only",
    "unkept": "no checkpoint holds it, so it is read-only",
    "git": GIT_ONLY,
    "dependencies": "it may share files with a cache outside and could not be copied, so it is read-only",
}
ONLY_READS = "this command may only read"
_FOR_READING = "it was granted only for reading"
_ENCLOSING = "it is in the project's repository but outside the project, so it is read-only"
_KEPT_OUTPUT = "it is saved output, so it is read-only"
_SHARED = "it is a hard link to a file outside the project, which would change too, so it is read-only"
_INSTALLED = "pycoded runs from it, so it is read-only"


class Planner:
    """`folder` is the run's own, and `passed` names the variables that the user passed on purpose. For any thread.

    Raises NoSandbox for a project that cannot be told apart from the user's keys or the system.
    """

    def __init__(
        self,
        root: Path,
        added: Sequence[Path],
        inventory: Inventory,
        secrets: Secrets,
        folder: Path,
        passed: Collection[str] = (),
    ) -> None:
        self._projects = [os.path.realpath(each) for each in (root, *added)]
        for project in self._projects:
            _check_fit(project)
        self._root = self._projects[0]
        self._inventory = inventory
        self._secrets = secrets
        self._copies = Copies(folder.resolve() / "copies")
        self._surroundings = Surroundings(self._projects, folder.resolve(), self._copies, passed)
        self._repositories = Repositories(self._projects, self._copies)
        # A project may be a subfolder of a repository. The rest of that is shown too, or git would take it for deleted.
        tops = (str(top) for each in self._projects if (top := repository_top(Path(each).parent)) and is_project(top))
        self._enclosing = [top for top in dict.fromkeys(tops) if self._encloses(top)]
        self._survey = Survey(inventory, [*self._projects, *self._enclosing])
        self._secrets_below = SecretsBelow()
        self._hard_links = HardLinks()
        self._shared = SharedFiles(self._projects)
        self._watches: list[tuple[Plan, NotedWatch]] = []
        self._lock = Lock()

    def plan(self, access: Access, env: Mapping[str, str], tree: Tree | None) -> Plan:
        """`tree` is the checkpoint just taken, or None for a command that only reads."""
        if access.only_reads or access.named is not None:
            readable = (*access.readable, *access.writable)
            access = access._replace(only_reads=True, writes_git=False, readable=readable, writable=())
        with self._lock:
            found = self._findings(access, tree)
            venvs = list(dict.fromkeys([f"{self._root}/.venv", *found["dependencies"]]))
            around = self._surroundings.around(env, venvs, is_quick=access.named is not None or not access.has_caches)
            layout = self._opened(around, access)
            git = self._git_places(found["git"], layout, access)
            git.add([*self._enclosing, *self._projects], around.hooks_path)
            if not access.only_reads:
                self._add_locks(layout, found, access, tree)
            self._add_masks(layout, found, access, git)
            # These come after the masks, as they may lie in pycoded's own folder.
            add_skills(layout, access, self._secrets, self._projects)
            if access.kept_output:
                layout.put(Place("readable", access.kept_output, why=_KEPT_OUTPUT))
            plan = Plan(layout.places(), self._root, {**around.env, **git.variables(around.env)}, access.is_offline)
            if git.are_writable:
                self._watches.append((plan, NotedWatch(git.watch(), self._root)))
            return plan

    def secret_files(self) -> Sequence[str]:
        """The untracked ones that a plan hides, relative to the root."""
        with self._lock:
            found = self._findings(Access(), None)
            return [self._survey.relative(path) for path in found["secret"] if path not in found["denied"]]

    def settle(self, plan: Plan) -> list[str]:
        """After a command that could write git: undo new git configuration, and say what was done."""
        with self._lock:
            watches = [watch for each, watch in self._watches if each is plan]
            self._watches = [each for each in self._watches if each[0] is not plan]
        return [f"{self._survey.relative(path)} {done}." for watch in watches for path, done in watch.settle()]

    def explain(self, plan: Plan, output: str) -> list[Place]:
        """What the plan hides, locks or lacks among the paths in a failed command's output."""
        return explanations.explain(plan, output)

    def close(self) -> None:
        with self._lock:
            while self._watches:
                self._watches.pop()[1].close()
            self._surroundings.close()

    def _encloses(self, top: str) -> bool:
        """Whether a project that has no repository of its own lies in this one, which no project holds."""
        inside = (each for each in self._projects if repository_top(Path(each)) == Path(top))
        return any(inside) and not self._is_in_project(top)

    def _git_places(self, nested: Sequence[str], layout: Layout, access: Access) -> GitPlaces:
        tops = dict.fromkeys([*self._enclosing, *self._projects, *map(os.path.dirname, nested)])
        repositories = (self._inventory.repository(Path(top)) for top in tops if os.path.lexists(f"{top}/.git"))
        found = (self._repositories.folders_of(each, has_modules=access.named is None) for each in repositories)
        return GitPlaces(
            self._repositories, [it for it in found if not self._is_own(it.common)], self._survey, layout, access
        )

    def _findings(self, access: Access, tree: Tree | None) -> dict[What, list[str]]:
        """Those that are still there, nearest the top first."""
        denials = list(self._secrets.denials("programs"))
        # New rules call for a survey even so, as `git diff` would print a tracked file that they deny.
        if access.named is None or denials != self._survey.denials:
            self._survey.refresh(tree, denials)
        known = self._survey.findings
        if access.named is not None:
            named = self._survey.among(access.named, denials)
            few = [*known["secret"][:MAX_UNNAMED], *known["git"][:MAX_UNNAMED]]
            findings = [*known["denied"], *known["special"], *few, *named]
        else:
            kinds = [what for what in _WHY if what != "unkept" or not access.only_reads]
            findings = [each for what in kinds for each in known[what]]
        found: dict[What, list[str]] = {what: [] for what in _WHY}
        for what, location in _present(dict.fromkeys(findings)):
            found[what].append(location)
        return found

    def _opened(self, around: Around, access: Access) -> Layout:
        """The surroundings, with the projects and what the user has granted outside them."""
        layout = Layout(around.places)
        granted = [place for place in _granted(access) if not self._is_own(place.path)]
        opened = [Place("readable", top, why=_ENCLOSING) for top in self._enclosing]
        opened += [place for place in granted if not self._is_in_project(place.path)]
        opened += [
            Place("readable", each, why=ONLY_READS) if access.only_reads else Place("writable", each)
            for each in self._projects
        ]
        exempt = {place.path for place in opened}
        masks = {it for it in around.masks if it.path not in exempt and not self._is_in_project(it.path)}
        for place in sorted([*opened, *masks], key=lambda place: place.path):
            if place in masks:
                if os.path.lexists(place.path):
                    layout.mask(place)
            elif place.kind != "readable" or place.path in self._projects or not shows_the_real(layout.at(place.path)):
                layout.open(place)
        for place in granted:
            if place.kind != "device" and place in opened and os.path.isdir(place.path):
                _guard(layout, place.path, [each.path for each in granted], self._secrets_below)
        return layout

    def _add_locks(self, layout: Layout, found: Mapping[What, list[str]], access: Access, tree: Tree | None) -> None:
        granted = {*access.writable, *(path + suffix for path in access.writable for suffix in SIDE_FILES)}
        unkept = [*found["unkept"], *(self._unlisted(tree) if tree is not None else ())]
        unkept = [path for path in unkept if granted.isdisjoint(upwards(path))]
        locks = dict.fromkeys(merge_crowds(unkept, MAX_MOUNTS, self._is_in_project), _WHY["unkept"])
        for path in found["powerful"]:
            targets = self._survey.untracked_in(os.path.realpath(path)) if os.path.islink(path) else [path]
            locks |= {target: _WHY["powerful"] for target in targets if target not in self._projects}
        locks |= dict.fromkeys(self._installation, _INSTALLED)
        for folder in found["dependencies"]:
            try:
                if self._is_in_project(folder) and (folder not in locks or folder in access.writable):
                    self._hard_links.part(folder)
            except (OSError, RecursionError):
                locks[folder] = _WHY["dependencies"]
        shared = self._shared.among(tree or {})
        shared = [path for path in shared if path not in granted and locks.keys().isdisjoint(upwards(path))]
        # A few were linked on purpose. A crowd is a copy made with links, in which commands must still work.
        shared = part(shared) if len(shared) > MAX_MOUNTS else shared
        locks |= dict.fromkeys(merge_crowds(shared, MAX_MOUNTS, self._is_in_project), _SHARED)
        for path in sorted(locks.keys() - access.writable):
            layout.lock(path, locks[path])
        for place in _granted(access):
            around = layout.at(place.path)
            is_locked = around and around.kind == "readable" and not around.source and around.why != ONLY_READS
            if place.kind == "writable" and is_locked and self._is_in_project(place.path):
                layout.put(place)

    def _unlisted(self, tree: Tree) -> Iterator[str]:
        """The folders that the checkpoint did not look into."""
        for project in self._projects:
            if os.fsencode("" if project == self._root else f"{self._survey.relative(project)}/") not in tree:
                yield project
        for prefix, folder in tree.items():
            for name in folder.subfolders:
                if prefix + name + b"/" not in tree and not folder.states[name].gap:
                    location = os.path.normpath(f"{self._root}/{os.fsdecode(prefix + name)}")
                    yield from (each.location for each in _present([Finding("unkept", location)]))

    def _add_masks(self, layout: Layout, found: Mapping[What, list[str]], access: Access, git: GitPlaces) -> None:
        git.mask_logins()
        for path in set(found["secret"]).intersection(access.readable).difference(access.writable):
            layout.lock(path, _FOR_READING)
        shown = {*access.readable, *access.writable, *git.configs}
        secret = [path for path in found["secret"] if not (access.sees_secrets or path in shown)]
        secret = merge_crowds(secret, MAX_MOUNTS, lambda it: not (it in self._projects or self._survey.is_tracked(it)))
        tracked = list(filter(self._survey.is_tracked, found["denied"]))
        denied = sorted(set(found["denied"]).difference(tracked))
        special = [path for path in found["special"] if path not in shown]
        for paths, why in ((secret, _WHY["secret"]), (special, _WHY["special"]), (denied, _WHY["denied"])):
            for path in paths:
                layout.mask(Place("hidden", path, why=why))
        for path in tracked:  # were it empty, git would print all its lines as removed, and commit that
            layout.mask(Place("readable", path, self._copies.unreadable(is_folder=os.path.isdir(path)), _WHY["denied"]))
        git.pass_over([*secret, *denied], tracked)
        for place in self._surroundings.own:
            if os.path.exists(place.path):
                layout.mask(place)

    @cached_property
    def _installation(self) -> list[str]:
        paths = map(os.path.realpath, (sys.prefix, sys.base_prefix, os.path.dirname(pycoded.__file__)))
        return [path for path in paths if self._is_in_project(path)]

    def _is_in_project(self, path: str) -> bool:
        return is_in_any(path, self._projects)

    def _is_own(self, path: str) -> bool:
        return any(is_within(path, place.path) for place in self._surroundings.own)


def _check_fit(project: str) -> None:
    advice = "Start pycoded in a project's own folder to have a sandbox."
    if not is_project(Path(project)):
        raise NoSandbox(f"{project} holds your home folder, with your keys and start-up files. {advice}")
    if not can_be_confined(Path(project)) or is_within(project, os.path.realpath(user_directory())):
        raise NoSandbox(f"Commands must not be free to change {project}. {advice}")


def _present(findings: Iterable[Finding]) -> Iterator[Finding]:
    """Those that can be mounted on. An empty file hides nothing, and a build may need to delete it."""
    real: dict[str, bool] = {}
    for finding in findings:
        folder = os.path.dirname(finding.location)
        if folder not in real:
            real[folder] = not links_to(folder)
        with suppress(OSError):
            status = os.lstat(finding.location)
            is_fit = status.st_size > 0 and stat.S_ISREG(status.st_mode) if finding.what == "secret" else True
            if is_fit and real[folder] and (not stat.S_ISLNK(status.st_mode) or finding.what in ("powerful", "git")):
                yield finding


def _granted(access: Access) -> Iterator[Place]:
    """Those that exist, the writable ones last."""
    for path in dict.fromkeys((*(it for it in access.readable if it not in access.writable), *access.writable)):
        if path in ("/", "/dev") or is_within(path, "/proc"):
            raise ToolError(f"{path} cannot be granted. Ask for one folder or device, or to run outside the sandbox.")
        for each in [f"{path}/{name}" for name in names_in(path)] or [path] if path.startswith("/dev/") else [path]:
            if os.path.realpath(each) == each and os.path.exists(each):
                mode = os.stat(each).st_mode
                if stat.S_ISCHR(mode) or stat.S_ISBLK(mode):
                    yield from [Place("device", each)] if path in access.writable else ()
                elif path in access.writable:
                    yield Place("writable", each)
                else:
                    yield Place("readable", each, why=_FOR_READING)


def _guard(layout: Layout, folder: str, granted: Collection[str], secrets: SecretsBelow) -> None:
    """A granted folder is not surveyed, but a grant for it is no grant for its secrets, or the hooks at its top."""
    is_for_logins = os.path.basename(folder).startswith(".")  # as ~/.aws is, so those are what was asked for
    for path in () if is_for_logins else secrets.of(folder):
        nearest = next((each for each in upwards(path) if each in granted), folder)
        if nearest == folder and layout.at(path) == layout.at(folder):
            layout.mask(Place("hidden", path, why=_WHY["secret"]))
    for name in names_in(folder):
        path = f"{folder}/{name}"
        if (name == ".git" or starts_programs(name)) and path not in granted and not os.path.islink(path):
            layout.lock(path, _WHY["git" if name == ".git" else "powerful"])
