"""A rival claims between a request's filters and its own claim."""

from keystoneauth1 import exceptions as keystone_exceptions
import pytest

from tests.scheduler import base

pytestmark = pytest.mark.core

ONE = {'different_failure_domain': 'true'}


class Races(base.Scheduler):
    def two_hosts(self, **kwargs):
        """``best`` is chosen first."""
        self.host('best', 8, **kwargs)
        self.host('other', 4, **kwargs)

    def test_rack_cap(self):
        self.two_hosts()
        for host in ('best', 'other'):
            self.aggregate(host, [host], failure_domain=host)
        ask = {'group': self.group(), 'hints': ONE}
        self.race(lambda: self.boot(only='best', **ask))
        guest = self.boot(**ask)
        self.assertEqual(['other'], list(self.held(guest)))
        self.assertEqual([], guest.alternates)

    def test_ratio(self):
        self.two_hosts()
        self.aggregate('tight', ['best'], cpu_allocation_ratio='0.25')
        self.race(lambda: self.boot(only='best'))
        self.assertEqual(['other'], list(self.held(self.boot())))

    def test_legacy_host(self):
        self.two_hosts(legacy=True)
        self.race(lambda: self.boot(base.PINNED, only='best'))
        self.assertEqual(['other'], list(self.held(self.boot())))

    def test_no_other_host_leaks_nothing(self):
        self.host('only', legacy=True)
        self.race(self.boot)
        self.refused(base.PINNED)

    def test_place_is_retaken_if_the_rival_gives_way_too(self):
        self.host('only')
        self.aggregate('tight', ['only'], cpu_allocation_ratio='0.25')
        rivals, puts = [], []

        def give_way(url):
            puts.append(url)
            if rivals and puts.count(url) == 2:
                self.release(rivals.pop())

        self.race(lambda: rivals.append(self.boot()))
        self.intercept('put', give_way)
        self.assertEqual(['only'], list(self.held(self.boot())))
        self.assertEqual([], rivals)

    def test_legacy_host_is_retaken_from_a_rival_that_is_slow_to_leave(self):
        self.host('only', legacy=True)
        rivals, looks = [], []

        def give_way(url):
            if rivals and url.endswith('/allocations'):
                looks.append(url)
                # The check after the claim, and one look, still find it.
                if len(looks) == 3:
                    self.release(rivals.pop())

        self.race(lambda: rivals.append(self.boot()))
        self.intercept('get', give_way)
        self.assertEqual(['only'], list(self.held(self.boot(base.PINNED))))
        self.assertEqual([], rivals)

    def test_unconfirmed_claim_at_the_filter_is_waited_for(self):
        self.host('only', 2, legacy=True)
        rivals, looks = [self.boot()], []

        def give_way(url):
            if rivals and url.endswith('/allocations'):
                looks.append(url)
                # The filter, and one look before the claim, still find it.
                if len(looks) == 3:
                    self.release(rivals.pop())

        self.intercept('get', give_way)
        self.assertEqual(['only'], list(self.held(self.boot(base.PINNED))))

    def test_contested_host_is_neither_first_choice_nor_alternate(self):
        self.two_hosts(legacy=True)
        self.boot(only='best')
        guest = self.boot(base.PINNED, group=self.group())
        self.assertEqual(('other', []), (guest.host, guest.alternates))

    def test_settled_rival_is_not_waited_for(self):
        self.host('only', legacy=True)
        self.race(lambda: self.arrive(self.boot()))
        self.refused(base.PINNED)
        looks = [url for url in self.calls if url.endswith('/allocations')]
        # Each claim's check, and one look.
        self.assertEqual(3, len(looks))

    def evacuate_into_a_race(self):
        self.aggregate('tight', ['best'], cpu_allocation_ratio='0.25')
        # Naming a host would hide the shared disk from Placement's answer.
        (guest,) = self.select(
            self.accept(self.spec()), ignore_hosts=['best', 'other']
        )
        before = self.held(self.arrive(guest))
        self.race(lambda: self.hold('best', VCPU=2))
        self.select([guest], ignore_hosts=['source'])
        self.assertEqual('other', guest.host)
        after = self.held(guest)
        del after['other']
        self.assertEqual(before, after)

    def test_evacuation_keeps_its_source_and_their_shared_disk(self):
        self.two_hosts(inventories={'DISK_GB': 0})
        self.host('source', inventories={'DISK_GB': 0})
        self.shared_disk(['source', 'best', 'other'])
        self.evacuate_into_a_race()

    def test_evacuation_releases_the_destinations_own_shared_disk(self):
        self.host('best', 8, inventories={'DISK_GB': 0})
        self.host('other', 4)
        self.host('source')
        self.shared_disk(['best'])
        self.evacuate_into_a_race()

    def test_claim_that_cannot_be_released_is_used_and_not_leaked(self):
        self.two_hosts()
        self.aggregate('tight', ['best'], cpu_allocation_ratio='0.25')
        (guest,) = self.accept(self.spec())

        def fail_release(url):
            if guest.uuid in url and self.held(guest):
                raise keystone_exceptions.ConnectFailure()

        self.race(lambda: self.boot(only='best'))
        self.intercept('put', fail_release)
        self.select([guest])
        self.assertEqual([guest.host], list(self.held(guest)))
        self.assertEqual(1, len(self.logged('cannot be released')))

    def test_parallel_moves_of_a_group_do_not_herd(self):
        self.two_hosts()
        self.hold('other', VCPU=8)
        group = self.group()
        ask = {'group': group, 'only': self.host('source')}
        first, second = (self.arrive(self.boot(**ask)) for _ in range(2))
        away = {'requested_destination': None, 'ignore_hosts': ['source']}
        self.start_move(first)
        self.start_move(second)
        self.race(lambda: self.select([second], **away))
        self.select([first], **away)
        self.assertEqual(('best', 'other'), (first.host, second.host))

    def test_group_member_in_flight_counts(self):
        self.two_hosts()
        self.hold('other', VCPU=8)
        group, rivals = self.group(), []
        self.race(lambda: rivals.append(self.boot(group=group)))
        self.assertEqual('best', self.boot(group=group).host)
        self.assertEqual('other', rivals[0].host)
