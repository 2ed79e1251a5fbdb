from agentttc.cli import main

main()
