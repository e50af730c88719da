import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import org.apache.rocketmq.client.consumer.AllocateMessageQueueStrategy;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragelyByCircle;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueByMachineRoom;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueConsistentHash;
import org.apache.rocketmq.common.message.MessageQueue;

/** Prints the owner of each queue under each of the Java client's allocators. */
public class Allocate {
    public static void main(String[] args) {
        Settings settings = new Settings(args);
        List<MessageQueue> queues = new ArrayList<>();
        for (String broker : settings.all("broker")) {
            for (int id = 0; id < settings.number("queues"); id++) queues.add(new MessageQueue(settings.get("topic"), broker, id));
        }
        List<String> members = settings.all("member");
        Collections.sort(queues);
        Collections.sort(members);

        AllocateMessageQueueByMachineRoom byRoom = new AllocateMessageQueueByMachineRoom();
        byRoom.setConsumeridcs(new HashSet<>(settings.all("room")));
        AllocateMessageQueueStrategy[] strategies = {
            new AllocateMessageQueueAveragely(), new AllocateMessageQueueAveragelyByCircle(), new AllocateMessageQueueConsistentHash(), byRoom,
        };
        for (AllocateMessageQueueStrategy strategy : strategies) {
            for (String member : members) {
                for (MessageQueue queue : strategy.allocate("group", member, queues, members)) {
                    System.out.println(String.join("\t", "owner", strategy.getName(), member, queue.getBrokerName(), "" + queue.getQueueId()));
                }
            }
        }
    }
}
