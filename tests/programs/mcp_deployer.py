import sys
import time

from agency_swarm import MCPDeployer


def nap(task):
    time.sleep(float(task))
    return "Slept."


MCPDeployer(nap, transport=sys.argv[1], port=0, allow_anonymous=True).run()
